"""The default for affine maps and warps, and the verdict on them."""

from .paired import warp_pairs
from .running import search_warp
from .verdict import judge_warp

__all__ = ["judge_warp", "search_warp", "warp_pairs"]
