"""The refiners of affine maps and warps."""
