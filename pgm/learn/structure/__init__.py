"""Learning the graph of a DGM."""
