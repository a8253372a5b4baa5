"""The class of every pixel of an image."""
