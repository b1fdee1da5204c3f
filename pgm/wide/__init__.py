"""What is not one plan, for models that are too wide to eliminate. It works on integers."""
