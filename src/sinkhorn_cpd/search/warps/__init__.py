"""The default for affine maps and warps."""
