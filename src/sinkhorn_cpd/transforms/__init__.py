"""Matrices and warps as values: apply, invert, compose and store."""

from .base import Transform
from .linear import Linear
from .warp import Warp

__all__ = ["Linear", "Transform", "Warp"]
