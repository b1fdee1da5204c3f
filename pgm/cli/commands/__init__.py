"""One file a command. Each has `configure(parser)` and `run(arguments)`."""
