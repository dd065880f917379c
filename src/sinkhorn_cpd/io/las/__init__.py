"""LAS and LAZ, through laspy."""

from .reader import read
from .writer import rewrite, write

__all__ = ["read", "rewrite", "write"]
