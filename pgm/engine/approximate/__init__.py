"""Answers for models too wide to eliminate."""
