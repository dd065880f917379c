"""Many scans in one frame."""

from .merging import register_many
from .placement import Link
from .poses import load_poses
from .result import ManyResult

__all__ = ["Link", "ManyResult", "load_poses", "register_many"]
