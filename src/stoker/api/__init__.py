"""What the server answers. These are typed dicts, so a client pays nothing to use them."""
