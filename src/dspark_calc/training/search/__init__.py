"""Goes once Decide has moved."""
