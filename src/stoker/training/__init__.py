"""Stoker's loop: the order of train, validate and checkpoint around a `Trial`."""
