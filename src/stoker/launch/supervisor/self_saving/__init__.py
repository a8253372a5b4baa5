"""Commands that save by themselves: their checkpoints are found and copied, and a signal stops them."""
