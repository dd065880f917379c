"""LAS and LAZ, through laspy."""

from .reader import read
from .writer import changed_chunks, rewrite, write

__all__ = ["changed_chunks", "read", "rewrite", "write"]
