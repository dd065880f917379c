"""Pictures of a registration: a figure for notebooks, and one offline page."""

from .figures import plot
from .page import write_report

__all__ = ["plot", "write_report"]
