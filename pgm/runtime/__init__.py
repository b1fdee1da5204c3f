"""Compiling, vector lanes, ragged arrays, threads, executors and progress. It knows no models."""
