"""Pass or fail scans of a part against its CAD model."""

from .results import Inspection, Place
from .running import inspect

__all__ = ["Inspection", "Place", "inspect"]
