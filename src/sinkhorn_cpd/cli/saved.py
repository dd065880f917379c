"""Load a transform for a command, and point out a likely slip."""

from pathlib import Path

from ..transforms import Transform
from ..transforms.records import load_with_notes
from .console import say


def load_for(
    path: Path, moving: Path, fixed: Path | None = None, *, inverse: bool = False, ras: bool = False
) -> Transform:
    """Return the transform in `path`, or its inverse, to be applied to the file `moving`."""
    transform, notes = load_with_notes(path, ras=ras, scans=(None, None) if inverse else (moving, fixed))
    start, end = (Path(str(notes.get(role))).name for role in ("source", "target"))
    if start != end and moving.name == (start if inverse else end):
        direction = f"{end} to {start} when inverted" if inverse else f"{start} to {end}"
        say(f"warning: {path} takes {direction}, and {moving.name} is already there; is the direction right?")
    if notes.get("verdict", "good") != "good":
        say(f"warning: {path} comes from a registration whose verdict was {notes['verdict']!r}")
    return transform.inverse() if inverse else transform
