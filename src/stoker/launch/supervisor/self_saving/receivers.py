"""Which of an attempt's processes a stop signal is for.

A shell or torchrun would die of it and take the script along, and a data loader's worker has a copy of the script's
handler that must not run. So it goes to the outermost processes that handle it, launchers aside.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "make"}
_LAUNCHERS = {
    *_SHELLS,
    *("torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "accelerate.commands.launch"),
    *("deepspeed", "deepspeed.launcher.launch", "mpirun", "mpiexec", "timeout", "time", "xvfb-run"),
    *("uv", "poetry", "pdm", "hatch", "pixi", "conda", "mamba", "micromamba"),
}
# Libraries start these, and they handle every signal.
_HELPERS = re.compile(r"wandb-core|wandb-xpu|gpu_stats|compile_worker|resource_tracker|stoker\.worker\.rendezvous")


def handlers_of(number: int) -> list[psutil.Process]:
    """Among this process's descendants. Empty if none handles the signal."""
    children: dict[int, list[psutil.Process]] = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            children.setdefault(process.ppid(), []).append(process)

    def below(pid: int, parents_words: list[str]) -> Iterator[psutil.Process]:
        for process in children.get(pid, ()):
            with suppress(psutil.Error, OSError):
                words = process.cmdline()
                launches = is_launcher(process)
                if (words == parents_words and not launches) or _HELPERS.search(" ".join(words[:4])):
                    continue
                own = [process] if _handles(process.pid, number) else []
                yield from own if own and not launches else list(below(process.pid, words)) or own

    return list(below(psutil.Process().pid, []))


def is_launcher(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return not _LAUNCHERS.isdisjoint(_programs(process.cmdline()))
    return False


def shells_above(processes: list[psutil.Process]) -> set[psutil.Process]:
    """They would go on to their next command when these end."""
    found, own = set(), set(psutil.Process().children(recursive=True))
    for process in processes:
        with suppress(psutil.Error):
            above = own.intersection(process.parents())
            found |= {each for each in above if _SHELLS.intersection(_programs(each.cmdline())[:1])}
    return found


def _programs(words: list[str]) -> list[str]:
    """The program's name, and the script or module that a Python runs."""
    names = [Path(word).name for word in words if not word.startswith("-")]
    return names[:2] if names and names[0].startswith("python") else names[:1]


def _handles(pid: int, number: int) -> bool:
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text(errors="replace"))
    return bool(caught and int(caught[1], 16) >> (number - 1) & 1)
