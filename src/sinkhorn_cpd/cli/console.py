"""What every command shares: exit codes, messages, JSON output and the progress bar."""

import codecs
import json
import math
import re
import sys
import time
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, RegistrationWarning

BAD_INPUT = 2
INTERRUPTED = 130
EXIT_CODES = {"good": 0, "failed": 3, "ambiguous": 4}

# Seconds of work before a bar appears: quick jobs never load it and never flicker.
_PATIENCE = 0.5
_PLAIN = {
    "°": " deg",
    "±": "+/-",
    "×": "x",
    "…": "...",
    "−": "-",
    "–": "-",
    "→": "->",
    "²": "^2",
    "λ": "lambda",
}


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def spell_out_unencodable() -> None:
    """Let output in a narrow encoding, as Windows gives a pipe or a file, say "sigma" where it has no σ."""
    codecs.register_error("scpd", _spelled)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="scpd")


def _spelled(error: Any) -> tuple[str, int]:
    letter = error.object[error.start]
    greek = re.fullmatch(r"GREEK \w+ LETTER (\w+)", unicodedata.name(letter, ""))
    return _PLAIN.get(letter) or (greek[1].lower() if greek else ascii(letter)[1:-1]), error.start + 1


def say(message: str) -> None:
    """Tell the user something beside the command's output."""
    print(printable(message), file=sys.stderr, flush=True)


def show(rows: Mapping[str, str]) -> None:
    """Print labelled lines; a value of several lines hangs under its first."""
    width = max(map(len, rows)) + 2
    for label, value in rows.items():
        print(printable(label.ljust(width) + value.replace("\n", "\n" + " " * width)))


def show_json(value: Any) -> None:
    """Print strict JSON: arrays become lists, and numbers that are not finite become null."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written, is an input, or is named twice."""
    from ..io import check_output

    inputs, seen = list(inputs), set()
    for path in filter(None, outputs):
        check_output(path, inputs)
        if path.resolve() in seen:
            raise InputError(f"{path}: two outputs have this name")
        seen.add(path.resolve())


@contextmanager
def registering() -> Iterator[None]:
    """Say once if kernels are compiled, and silence the verdict's warning: commands print the verdict."""
    from ..kernels.jit import on_compile

    pending = ["compiling kernels, on the first run only ..."]

    def announce() -> None:
        if pending:
            say(pending.pop())

    with warnings.catch_warnings(), on_compile(announce):
        warnings.simplefilter("ignore", RegistrationWarning)
        yield


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a `progress(stage, fraction)` callback that draws a bar on a terminal once work drags on."""
    started = time.monotonic()
    bar = None

    def progress(stage: str, fraction: float) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() - started < _PATIENCE or not sys.stderr.isatty():
                return
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
            bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            stack.enter_context(bar).add_task("", total=1)
        bar.update(bar.task_ids[0], description=printable(stage), completed=fraction)

    with ExitStack() as stack:
        yield progress
