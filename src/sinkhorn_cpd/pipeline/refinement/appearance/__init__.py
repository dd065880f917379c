"""Fits by the features that points carry."""
