"""Whether some code has used the global random generators, which is quicker to find out than to seed them often."""

import random
from typing import Any, Protocol

import numpy as np
import torch

from stoker.training.seeds import seed_libraries


class Watch(Protocol):
    """Over some of the generators."""

    def seed(self, seed: int) -> object:
        """Only seed them."""

    def begin(self, seed: int) -> None:
        """Seed them, and watch from here."""

    def end(self) -> bool:
        """Whether they were used since. It may leave them in any state."""


class LibrariesWatch:
    """Over Python's and NumPy's. Comparing their next draws takes a fifth of the time of comparing their states."""

    seed = staticmethod(seed_libraries)

    def __init__(self) -> None:
        self._seed, self._first_draws = -1, (0.0, 0.0)

    def begin(self, seed: int) -> None:
        if seed != self._seed:
            seed_libraries(seed)
            self._seed, self._first_draws = seed, (random.random(), np.random.random())
        seed_libraries(seed)

    def end(self) -> bool:
        return self._first_draws != (random.random(), np.random.random())


class TorchWatch:
    """Over PyTorch's on the CPU.

    `torch.initial_seed` and `fork_rng` use it and leave its state as it was. They reach it by a name in `torch.random`,
    for which this stands in meanwhile.
    """

    seed = torch.default_generator.manual_seed

    def __init__(self) -> None:
        self._is_used = False
        self._state: bytes | None = None

    def begin(self, seed: int) -> None:
        self.end()
        self._state = self.seed(seed).get_state().numpy().tobytes()
        vars(torch.random)["default_generator"] = self

    def end(self) -> bool:
        if self._state:
            vars(torch.random)["default_generator"] = torch.default_generator
            self._is_used |= self._state != torch.default_generator.get_state().numpy().tobytes()
        self._state = None
        return self._is_used

    def __getattr__(self, name: str) -> Any:
        self._is_used = True
        return getattr(torch.default_generator, name)
