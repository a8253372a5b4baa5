"""Put on a run's PYTHONPATH, so that it runs its code as submitted, also from `pip install -e` or by a full path,
and so that the run knows its interpreter.

It runs as any Python of the user's starts, after the .pth files, and so uses nothing new and imports little.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def _use_copies() -> None:
    with open(os.path.join(_HERE, "copied-folders"), "rb") as file:
        workspace, *copied = os.fsdecode(file.read()).split("\0")
    kept = (workspace, _HERE, sys.base_prefix + "/lib")

    def stays(path: str, folders: "Iterable[str]") -> bool:
        return "site-packages" in path or "dist-packages" in path or _is_under(path, folders)

    def moved(path: str) -> str:
        # In a run, `realpath` waits for the supervisor at each part of a path, so it is put off.
        if not os.path.isabs(path) or stays(os.path.normpath(path), kept):
            return path
        real = os.path.realpath(path)
        # A module of one file is named without its suffix.
        is_there = _is_under(real, copied) and any(os.path.exists(workspace + real + suffix) for suffix in ("", ".py"))
        return workspace + real if is_there and not stays(real, map(os.path.realpath, kept)) else path

    sys.path[:] = map(moved, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            mapping, namespaces = getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})
            mapping.update({package: moved(path) for package, path in mapping.items()})
            namespaces.update({package: list(map(moved, paths)) for package, paths in namespaces.items()})
    for finder in sys.meta_path:
        redirections = getattr(finder, "_redirections", {})
        redirections.update({package: moved(path) for package, path in redirections.items()})
    sys.path_hooks.insert(0, lambda folder: _finder_of_copies(folder, moved))
    script = (getattr(sys, "argv", None) or [""])[0]
    if script.endswith(".py"):
        _require_as_submitted(os.path.abspath(script), moved(os.path.abspath(script)))


def _is_under(path: str, folders: "Iterable[str]") -> bool:
    return any((path + "/").startswith(folder + "/") for folder in folders)


def _finder_of_copies(folder: str, moved: "Callable[[str], str]") -> "Any":
    """For `sys.path.append("/home/ada/net")`. A module keeps the path that it was found at, and has the copy's code."""
    if moved(folder) == folder or not os.path.isdir(folder):
        raise ImportError
    from importlib import machinery

    class CopyLoader(machinery.SourceFileLoader):
        def get_code(self, fullname: str) -> "Any":
            return machinery.SourceFileLoader(fullname, moved(self.path)).get_code(fullname)

    return machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (CopyLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def _require_as_submitted(script: str, copy: str) -> None:
    """It is too late to run another file, and the run's record would be of code that it did not run."""
    if script == copy or not os.path.isfile(script):
        return
    with open(script, "rb") as now, open(copy, "rb") as submitted:
        if now.read() != submitted.read():
            sys.stderr.write(
                f"stoker: {script} has changed since the run was submitted, and the command reaches it "
                "by its full path. Name it by a relative path, or work in the folder itself with share=.\n"
            )
            sys.stderr.flush()
            os._exit(1)


def _leave_note() -> None:
    """For the run's provenance. Of each interpreter, the first that runs a script of the user's and the first other."""
    script = (getattr(sys, "argv", None) or [""])[0]
    is_script = script.endswith(".py") and not os.path.abspath(script).startswith(os.path.join(sys.prefix, ""))
    name = ("script" if is_script else "other") + sys.executable.replace("/", "%")[-200:]
    try:
        os.makedirs(os.path.join(_HERE, "interpreters"), exist_ok=True)
        with open(os.path.join(_HERE, "interpreters", name), "xb") as note:
            note.write(os.fsencode("\0".join([sys.executable, sys.version.split()[0], *sys.path])))
    except OSError:
        return


def _run_the_environments_own() -> None:
    place = next(number for number, path in enumerate(sys.path) if os.path.abspath(path) == _HERE)
    entry, this = sys.path.pop(place), sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        sys.path.insert(place, entry)


if __name__ == "sitecustomize":
    _use_copies()
    _leave_note()
    _run_the_environments_own()
