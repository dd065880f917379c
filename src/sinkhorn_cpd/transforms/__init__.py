"""Matrices and warps as values: apply, invert, compose and store."""

from .base import Transform
from .linear import Linear

__all__ = ["Linear", "Transform"]
