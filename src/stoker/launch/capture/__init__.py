"""Curves from a command that knows nothing of Stoker: from wandb, from TensorBoard and from what it prints."""
