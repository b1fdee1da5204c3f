"""Chains whose labels each cover a stretch of positions."""
