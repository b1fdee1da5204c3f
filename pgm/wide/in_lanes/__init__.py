"""Sum-product belief propagation on plain numbers, for many rows of evidence side by side."""
