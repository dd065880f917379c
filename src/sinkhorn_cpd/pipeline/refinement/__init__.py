"""Refiners. Each returns new hypotheses."""
