"""Point cloud and mesh files."""

from .atomic import PathLike, all_or_none, atomic_write, check_output
from .formats import check_writable, read, write

__all__ = ["PathLike", "all_or_none", "atomic_write", "check_output", "check_writable", "read", "write"]
