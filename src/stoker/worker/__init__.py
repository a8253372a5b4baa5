"""The entry points of child processes, and `fit`."""
