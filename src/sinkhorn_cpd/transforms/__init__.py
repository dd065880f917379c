"""Matrices and warps as values: apply, invert and compose."""

from .base import Transform
from .linear import Linear
from .warp import Warp

__all__ = ["Linear", "Transform", "Warp"]
