"""The only code that reads a user's files, on disk or on a hub."""
