"""Degeneracy, covariance and distortion; findings, and the one verdict."""
