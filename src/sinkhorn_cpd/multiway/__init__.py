"""Many scans in one frame."""

from .merging import register_many
from .poses import load_poses
from .result import Link, ManyResult

__all__ = ["Link", "ManyResult", "load_poses", "register_many"]
