"""One module for each framework. They run in users' own environments: Python 3.9 up, and only that framework."""
