"""The semi-Markov CRF."""
