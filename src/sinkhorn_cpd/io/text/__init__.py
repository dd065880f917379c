"""Delimited text (XYZ, CSV, TXT, PTS, ASC), as people and tools save it."""

from .reader import read
from .writer import write

__all__ = ["read", "write"]
