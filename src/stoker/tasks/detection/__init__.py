"""The objects in an image, each as a box with a class."""
