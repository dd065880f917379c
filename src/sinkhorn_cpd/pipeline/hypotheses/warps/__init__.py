"""The starts of affine maps and warps."""
