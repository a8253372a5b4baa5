"""Whether some code has used Python's or NumPy's generator, which is quicker to find out than to seed them often."""

import random

import numpy as np

from stoker.training.seeds import seed_libraries


class LibrariesWatch:
    """Comparing their next draws takes a fifth of the time of comparing their states."""

    def __init__(self) -> None:
        self._seed, self._first_draws = -1, (0.0, 0.0)

    def begin(self, seed: int) -> None:
        """Seed them, and watch from here."""
        if seed != self._seed:
            seed_libraries(seed)
            self._seed, self._first_draws = seed, (random.random(), np.random.random())
        seed_libraries(seed)

    def end(self) -> bool:
        """Whether they were used since. It leaves them in any state."""
        return self._first_draws != (random.random(), np.random.random())
