"""Capture's side in a command's Python. It imports nothing until the script imports a package that it watches."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# The paths of the supervisor's two pipes: the one that is read for curves, and the one for other ranks.
PIPES = "STOKER_PIPES"
_WRITERS = ("tensorboard.summary.writer.event_file_writer", "tensorboardX.event_file_writer")


def start() -> "dict[str, Any]":
    if rank():
        _quietly(_print_aside)
    return {
        "wandb": _load_wandb,
        "transformers.trainer_callback": _then("watch_trainer"),
        "torch.distributed.distributed_c10d": _load_process_groups,
        **dict.fromkeys(_WRITERS, _then("watch_event_writer")),
    }


def rank() -> int:
    """Lightning gives the processes that it starts only the second."""
    given = os.environ.get("RANK") or os.environ.get("LOCAL_RANK", "")
    return int(given) if given.isdecimal() else 0


def _print_aside() -> None:
    """All ranks print the same steps. The log takes both pipes alike."""
    if not os.environ.get(PIPES):
        return
    first, other = os.environ[PIPES].split()
    for descriptor in (1, 2):
        if os.path.samestat(os.fstat(descriptor), os.stat(first)):
            # Not blocking, or it would wait for ever if the supervisor had died.
            opened = os.open(other, os.O_WRONLY | os.O_NONBLOCK)
            os.set_blocking(opened, True)
            os.dup2(opened, descriptor)
            os.close(opened)


def _load_wandb(load: "Any", module: "ModuleType") -> None:
    _quietly(lambda: _hooks().before_wandb())
    load(module)
    _quietly(lambda: _hooks().watch_wandb(module))


def _then(hook: str) -> "Any":
    def load_and_watch(load: "Any", module: "ModuleType") -> None:
        load(module)
        _quietly(lambda: getattr(_hooks(), hook)(module))

    return load_and_watch


def _load_process_groups(load: "Any", module: "Any") -> None:
    """A process of `torch.multiprocessing.spawn` has no rank until it joins its group."""
    from functools import wraps

    load(module)
    join = module.init_process_group

    @wraps(join)
    def init_process_group(*args: "Any", **options: "Any") -> "Any":
        result = join(*args, **options)
        _quietly(lambda: _print_aside() if module.get_rank() else None)
        return result

    module.init_process_group = init_process_group


def _hooks() -> "Any":
    __import__("stoker.runtime.hooks")
    return sys.modules["stoker.runtime.hooks"]


def _quietly(action: "Any") -> None:
    try:
        action()
    except Exception as error:
        if "stoker.runtime.hooks" in sys.modules:
            _hooks().note_failure("import", error)
