"""The evidence for affine maps and warps."""
