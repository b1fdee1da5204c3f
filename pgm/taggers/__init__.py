"""Taggers. Each turns sentences into a chain's scores, and the chain does the rest."""
