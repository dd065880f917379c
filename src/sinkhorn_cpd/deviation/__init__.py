"""How far each point of one cloud lies from another cloud, or from a mesh."""

from .comparing import check_tolerance, compare
from .m3c2 import M3C2
from .summary import Deviation

__all__ = ["M3C2", "Deviation", "check_tolerance", "compare"]
