"""The GPU guard's side in a command's Python.

Run as a script, it tries the torch of the search path in its arguments, and prints what is wrong with it.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

VISIBLE = "CUDA_VISIBLE_DEVICES"
# What the run was given, as CUDA names it.
GIVEN = "STOKER_GPUS"
# How the names of this check's files begin.
FILES = "STOKER_GPU_FILES"
CHECK = "STOKER_CHECK_TORCH"
REFUSED = "refused.json"
# A program that computes with one of these often loads its data with a torch for the CPU.
OTHER_FRAMEWORKS = ("jax", "tensorflow", "cupy", "paddle")
_PROBE_SECONDS = 120
_IMPORTS_SECONDS = 60


def confined(asked: str, given: "list[str]") -> str:
    """A program that names GPUs by itself was written for a machine of its own, and means the first of its GPUs."""
    names = [name.strip() for name in asked.split(",") if name.strip()]
    if not names or set(names) <= set(given) or not (names[0].isdecimal() or names[0].startswith(("GPU-", "MIG-"))):
        return asked
    if all(name.isdecimal() and int(name) < len(given) for name in names):
        return ",".join(given[int(name)] for name in names)
    return ",".join(given[: len(names)])


def _confine(given: "list[str]") -> None:
    class Environment(os._Environ):  # type: ignore[type-arg]
        def __setitem__(self, name: str, value: str) -> None:
            if name == VISIBLE and isinstance(value, str) and confined(value, given) != value:
                asked, value = value, confined(value, given)
                said = f"{VISIBLE}={asked} names GPUs that this run was not given, so it is now '{value}'."
                print(f"stoker: {said} Choose GPUs with resources.gpus.", file=sys.stderr)
            super().__setitem__(name, value)

    os.environ.__class__ = Environment
    os.environ[VISIBLE] = os.environ.get(VISIBLE, ",".join(given))


def start() -> "dict[str, Any]":
    _confine([name for name in os.environ[GIVEN].split(",") if name])
    return {"torch": _load_and_check}


def _load_and_check(load: "Any", module: "ModuleType") -> None:
    """Torch is tried in another process, since CUDA started here would break the program's forks."""
    import subprocess

    origin = str(module.__file__)
    if os.environ.get(CHECK) == "0" or os.environ.get(VISIBLE, "0").strip()[:1] in ("", "-") or not _is_first(origin):
        load(module)
        return
    # It loads torch while this process does.
    variables = {**os.environ, CHECK: "0", "PYTORCH_NVML_BASED_CUDA_CHECK": "0"}
    quiet: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, __file__, *map(str, sys.path)], env=variables, **quiet) as probe:
        try:
            load(module)
            verdict = probe.communicate(timeout=_PROBE_SECONDS)[0].rpartition(b"\0")
        except subprocess.TimeoutExpired:
            return
        finally:
            probe.kill()
    if verdict[1]:
        _refuse_unless_another_computes(verdict[2].partition(b"\n")[0])


def _is_first(origin: str) -> bool:
    """Each install of torch is tried once in an attempt."""
    import zlib

    try:
        os.close(os.open(f"{os.environ[FILES]}{zlib.crc32(os.fsencode(origin))}.tried", os.O_CREAT | os.O_EXCL, 0o600))
    except (OSError, KeyError):
        return False
    return True


def _refuse_unless_another_computes(verdict: bytes) -> None:
    import atexit
    import threading
    from importlib.util import find_spec

    file = os.environ[FILES] + REFUSED

    def refuse() -> None:
        if not any(name in sys.modules for name in OTHER_FRAMEWORKS):
            with open(f"{file}.{os.getpid()}", "wb") as aside:
                aside.write(verdict)
            os.replace(aside.name, file)
            sys.stdout.flush()
            # Not an exception, which a program that can do without torch would catch.
            os._exit(1)

    if any(name in sys.modules or find_spec(name) for name in OTHER_FRAMEWORKS):
        # The program may yet import it.
        timer = threading.Timer(_IMPORTS_SECONDS, refuse)
        timer.daemon = True
        timer.start()
        atexit.register(refuse)
    else:
        refuse()


def _probe() -> None:
    """Makes no CUDA context, which would take memory, or the whole of a GPU in exclusive mode."""
    import json
    import warnings
    from importlib import import_module, util

    sys.path[:] = sys.argv[1:]
    torch = import_module("torch")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            failure = str(warned[0].message).partition(" (Triggered")[0] if warned else None
        elif not all(_has_kernels(torch, gpu) for gpu in range(torch.cuda.device_count())):
            failure = f"it has kernels only for {' '.join(torch.cuda.get_arch_list())}"
        else:
            return
    versions = {"torch": str(getattr(torch, "__version__", ""))}
    if util.find_spec("importlib.metadata"):
        installed = import_module("importlib.metadata").distributions
        versions.update({name: each.version for name in ("torchvision", "torchaudio") for each in installed(name=name)})
    build = {
        "python": sys.executable,
        "versions": versions,
        "cuda": getattr(getattr(torch, "version", None), "cuda", None),
        "has_pip": util.find_spec("pip") is not None,
    }
    print(f"\0{json.dumps({'build': build, 'failure': failure})}")


def _has_kernels(torch: "Any", gpu: int) -> bool:
    """Machine code suits later GPUs of its own generation, and PTX all later ones."""
    major, minor = torch.cuda.get_device_capability(gpu)
    built = [
        (name.startswith("compute"), int("".join(filter(str.isdigit, name)))) for name in torch.cuda.get_arch_list()
    ]
    return not built or any(code <= 10 * major + minor and (is_ptx or code // 10 == major) for is_ptx, code in built)


if __name__ == "__main__":
    _probe()
