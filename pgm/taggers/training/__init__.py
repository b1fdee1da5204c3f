"""Finding a log-linear tagger's weights."""
