"""Fitting models to data, and testing them against it."""
