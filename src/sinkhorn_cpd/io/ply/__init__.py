"""PLY: ASCII and both byte orders, with every element and property kept."""

from .reader import read
from .writer import write

__all__ = ["read", "write"]
