"""Matchers: each says where the source's cells should go, and how much each counts."""
