"""From names and labels to the engine's integers, and back."""
