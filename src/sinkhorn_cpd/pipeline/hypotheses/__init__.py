"""Generators. Each proposes poses, and judges none."""
