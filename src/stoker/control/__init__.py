"""The only code that changes a run's state. `Control.tick` drives it, with or without HTTP."""
