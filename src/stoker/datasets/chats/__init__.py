"""Datasets from which a language model learns to write: conversations, completions and plain text."""
