"""What runs inside a training process, and the formats of a run's folder. Standard library only, Python 3.9 up."""
