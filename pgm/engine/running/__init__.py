"""From a plan and the tables' numbers to an outcome."""
