"""A browser with no network."""

import os
import re
import shutil
import subprocess

import pytest


def drawn(page):
    """Return the page without its scripts once they have run, and what they printed."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    flags = [
        "--headless",
        "--disable-gpu",
        "--enable-unsafe-swiftshader",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        "--enable-logging=stderr",
        "--dump-dom",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={page.parent / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, encoding="utf-8", timeout=180
    )
    printed = [line for line in done.stderr.splitlines() if "CONSOLE" in line]
    return re.sub(r"<script>.*?</script>", "", done.stdout, flags=re.DOTALL), "\n".join(printed)
