"""The findings on affine maps and warps."""
