"""The one alternating loop, and the solvers for paired rows."""
