"""A real server for a benchmark, in a folder that is gone afterwards."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tests.lab import Lab, isolate_environment
from tests.simulated_gpu import SimulatedGpus


@contextmanager
def temporary_lab(cards: int = 0) -> Iterator[Lab]:
    """Its cards are simulated."""
    with tempfile.TemporaryDirectory() as folder:
        isolate_environment(folder)
        gpus = SimulatedGpus(folder, cards=cards) if cards else None
        variables = gpus and gpus.variables | {"CUDA_VISIBLE_DEVICES": ",".join(gpus.uuids)}
        with closing(Lab(Path(folder, "lab"), variables)) as lab:
            yield lab.start()
