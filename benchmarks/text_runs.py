"""What the benchmarks of texts share: a data run in this process, and the settings of Transformers' Trainer."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

FOREVER = 10**6

# Transformers would fetch kernels from the hub, and it and TRL would report their use.
os.environ.update(USE_HUB_KERNELS="NO", HF_HUB_DISABLE_TELEMETRY="1")


class Work(NamedTuple):
    folder: Path
    data: Path
    model: str
    device: str
    precision: str


def quickest_precision(device: str) -> str:
    import torch

    return "bfloat16" if device == "cuda" or torch.cpu._is_avx512_bf16_supported() else "float32"


@contextmanager
def endless_loop(work: Work, keys: dict[str, Any], after_step: Callable[[], None]) -> Iterator[Any]:
    """That of a data run with these keys of a spec, which writes its journal as under a server."""
    from stoker.datasets.importer import import_dataset
    from stoker.runtime.folders import Home, RunRecord, new_id
    from stoker.runtime.start import open_run
    from stoker.spec.data import DataSpec
    from stoker.training.trial import Callback
    from stoker.worker.allocator import keep_freed_memory
    from stoker.worker.train import prepare_loop

    if work.device == "cpu":
        keep_freed_memory()
    os.environ["STOKER_HOME"] = tempfile.mkdtemp(dir=work.folder)
    home, data = Home(Path(os.environ["STOKER_HOME"])).create(), {"path": str(work.data), "val": 0, "test": 0}
    import_dataset(DataSpec.parse(data), home.datasets / "texts", previous=None, progress=lambda *_: None)
    spec = {"data": data, "seed": 1, "steps": FOREVER, "precision": work.precision, **keys}
    (folder := home.run(new_id())).output.mkdir(parents=True)
    folder.write_record(RunRecord("benchmark", spec, 0, "texts"))

    class Ticking(Callback):
        def on_step(self, trial: Any, step: int) -> None:
            after_step()

    with open_run("", {}, folder.id) as run:
        loop = prepare_loop(run)
        loop.callbacks.append(Ticking())
        yield loop


def trainer_settings(work: Work, batch_size: int) -> dict[str, Any]:
    """Those under which a Trainer goes on for ever, and neither saves nor logs. It also silences Transformers."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return {
        "output_dir": tempfile.mkdtemp(dir=work.folder),
        "per_device_train_batch_size": batch_size,
        "max_steps": FOREVER,
        "bf16": work.precision == "bfloat16",
        "use_cpu": work.device == "cpu",
        "save_strategy": "no",
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def trainer_callback(after_step: Callable[[], None]) -> Any:
    import transformers

    class Ticking(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            after_step()

    return Ticking()
