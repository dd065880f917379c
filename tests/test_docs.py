"""Run the examples of README.md and of every page under docs/.

A page's `python` and `sh` blocks run in order in one empty folder, which holds a copy of examples/.
Its Python blocks share their variables, and each command must exit with 0. A block inside an HTML comment
runs too, so a page can make its input files out of sight. A block right below `<!-- not run: REASON -->`
is left out.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]+-->\s*)?^```(\w*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")
SHELLS = ("sh", "shell", "bash", "console")


def examples(text):
    """Yield the line, language and code of each block to run."""
    for block in BLOCK.finditer(text):
        skipped, language, code = block.groups()
        if language == "console":
            code = "\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.MULTILINE))
        if not skipped and language in ("python", *SHELLS):
            yield text.count("\n", 0, block.start(3)), language, code


def run_shell(code, place):
    if not shutil.which("bash"):
        pytest.skip("the shell examples need bash")
    python = shlex.quote(sys.executable)
    commands = f'python() {{ {python} "$@"; }}; scpd() {{ python -m sinkhorn_cpd "$@"; }}\n'
    paths = [os.path.abspath(path) for path in sys.path if path]  # noqa: PTH100
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", commands + code],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, f"{place} exits with {done.returncode}:\n{code}\n{done.stdout}{done.stderr}"


def run_page(page):
    variables = {"__name__": "__main__"}
    for line, language, code in examples(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), variables)
        else:
            run_shell(code, f"{page.name}:{line}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("block", "error"),
    [("```python\n1 / 0\n```", ZeroDivisionError), ("```sh\nfalse\ntrue\n```", AssertionError)],
)
def test_a_broken_example_fails_unless_marked(block, error, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- not run: it is broken -->\n{block}\n")
    run_page(page)
    page.write_text(f"Text\n\n{block}\n")
    with pytest.raises(error):
        run_page(page)
