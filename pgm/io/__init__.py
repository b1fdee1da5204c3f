"""Reading and writing models and corpora. Each format has a module of its own."""
