"""The `scpd` command: the only code that prints or exits.

A command is the function `command` of a module in this package. Its signature gives the flags and its
docstring the help. It returns an exit code or None, and raises `InputError` for bad input.
"""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence

from ..errors import InputError
from .console import BAD_INPUT, INTERRUPTED, say, spell_out_unencodable

# Name -> its line in `scpd --help`. A command's module loads only when it runs.
COMMANDS: dict[str, str] = {
    "register": "Find the transform that lays one cloud on another.",
    "fit": "Find the transform between rows that are already paired.",
    "apply": "Move a file by a saved transform.",
    "compare": "Measure how far each point lies from a cloud or a mesh.",
    "convert": "Change a file's format, CRS or unit, or thin it.",
    "inspect": "Pass or fail scans of a part against its CAD model.",
    "info": "Describe a point cloud or mesh file.",
    "batch": "Register many pairs, on this machine or on a cluster.",
    "methods": "List the methods, or describe one.",
    "bench": "Measure accuracy and speed on pairs with a known answer.",
    "demo": "Align a made-up pair and print the error against the truth.",
    "merge": "Bring many scans, in any order and any pose, into one frame.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `scpd` with the given arguments, or with the process's own, and return the exit code."""
    if arguments is None and threading.current_thread() is threading.main_thread():
        # A plain kill unwinds like Ctrl-C, so that unfinished files are removed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        spell_out_unencodable()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"warning: {message}")
            return _run(sys.argv[1:] if arguments is None else list(arguments))
    except InputError as error:
        say(f"error: {error}")
    except BrokenPipeError:
        sys.stdout = None  # the reader has gone; Python would complain again while flushing at exit
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        say("error: there is not enough memory for these inputs")
    except KeyboardInterrupt:
        say("interrupted")
        if arguments is None:  # unfinished files are gone, so other threads' work is not worth waiting for
            deadline = threading.Timer(0.3, os._exit, [INTERRUPTED])
            deadline.daemon = True
            deadline.start()
        return INTERRUPTED
    return BAD_INPUT


def _run(arguments: list[str]) -> int:
    from cyclopts import App, CycloptsError, Parameter

    app = App(
        name="scpd",
        help="Align point clouds from any pose, in any unit, with an honest verdict.",
        help_epilogue="Exit codes: 0 good, 2 bad input or usage, 3 failed, 4 ambiguous, 5 out of tolerance.",
        version=_version,
        default_parameter=Parameter(negative=()),
    )
    for name, summary in COMMANDS.items():
        app.command(f"{__name__}.{name}:command", name=name, help=summary)
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise InputError(str(error)) from error
    return command(*bound.args, **bound.kwargs) or 0


def _version() -> str:
    from importlib.metadata import version

    return version("sinkhorn-cpd")
