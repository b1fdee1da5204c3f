"""From sentences to the numbered attributes of their tokens."""
