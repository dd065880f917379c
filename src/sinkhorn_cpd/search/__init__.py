"""Candidate poses, their verification and the verdict."""

from .running import judge, search

__all__ = ["judge", "search"]
