"""The argmax of a model that is too wide to eliminate whole. `proving.py` has the outline."""
