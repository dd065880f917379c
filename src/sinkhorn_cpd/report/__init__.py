"""Offline pages of registrations, comparisons and inspections."""

from .page import write_report

__all__ = ["write_report"]
