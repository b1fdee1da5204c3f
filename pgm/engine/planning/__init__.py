"""From a task to a plan, by scopes and sizes alone."""
