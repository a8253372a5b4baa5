"""A place in the middle of a shuffled pass over the data, and the way back to it.

Frameworks save weights but not the order of the data. So a resume starts the pass again with the random generators as
they were then, drops the batches that were already used, and sets the generators to how they were at the checkpoint.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from stoker.integrations import ranks
from stoker.runtime.errors import StokerError


class Position:
    def __init__(self) -> None:
        self.begin_pass()

    def begin_pass(self, loaders: Iterable[Any] = ()) -> None:
        """Call it just before the loaders' iterator is made."""
        holders = [holder for loader in loaders for holder in (loader, getattr(loader, "sampler", None))]
        generators = (getattr(holder, "generator", None) for holder in holders)
        self._own_generators: list[Any] = [each for each in generators if hasattr(each, "get_state")]
        self.batches = 0
        self._at_start = self._at_checkpoint = self.generators()

    def state(self) -> list[Any]:
        """Every rank must ask."""
        return ranks.gather((self.batches, self._at_start, self.generators()))

    def rewind(self, state: list[Any]) -> None:
        """Go back to the start of the saved pass. Then make the iterator, drop `batches` of it, and `catch_up`."""
        if len(state) != (now := len(ranks.gather(None))):
            raise StokerError(f"The checkpoint was made by {len(state)} processes, but {now} are running. Use as many.")
        self.batches, self._at_start, self._at_checkpoint = state[ranks.rank()]
        self.set_generators(self._at_start)

    def catch_up(self) -> None:
        if self.batches:
            self.set_generators(self._at_checkpoint)

    def generators(self) -> dict[str, Any]:
        states = {"python": random.getstate(), "numpy": np.random.get_state()}
        if torch := sys.modules.get("torch"):
            states["torch"] = [each.get_state().numpy() for each in (torch.default_generator, *self._own_generators)]
            if torch.cuda.is_initialized():
                states["cuda"] = torch.cuda.get_rng_state().numpy()
        return states

    def set_generators(self, states: dict[str, Any]) -> None:
        random.setstate(states["python"])
        np.random.set_state(states["numpy"])
        if torch := sys.modules.get("torch"):
            generators = (torch.default_generator, *self._own_generators)
            for index, state in enumerate(states.get("torch", ())):
                generators[index].set_state(torch.from_numpy(state))
            if "cuda" in states and torch.cuda.is_available():
                torch.cuda.set_rng_state(torch.from_numpy(states["cuda"]))
