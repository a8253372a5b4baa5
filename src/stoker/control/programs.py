"""A digest of the code that a run will execute, by which a table keeps runs of different code apart."""

import hashlib
import os
import re
import shlex
from pathlib import Path

from stoker.spec.run import Spec

# Of import statements, with the names in their brackets. Parsing the files would take a hundred times as long.
_IMPORTS = re.compile(rb"(?m)^[ \t]*(?:from|import)[ \t][^\n(]*(?:\([^)]*)?")
# A larger file that a command names is data.
_MOST_BYTES = 2**20


def program_digest(spec: Spec, code: Path) -> str | None:
    """Of the files that the spec names, and the copied Python that they may import. None if there are none.

    So a new script for plots, or a file of results, does not make the next seed another experiment.
    """
    paths = (Path(top, name) for top, _, names in os.walk(code) for name in names)
    files = {str(path.relative_to(code)): path for path in paths if not path.is_symlink()}
    reference = spec.trial or (spec.model and spec.model.code_reference) or ""
    words = [*shlex.split(spec.command or ""), reference.rpartition(":")[0]]
    named = {os.path.normpath(word.rpartition("=")[2]) for word in words} & files.keys()
    unread = {name: set(name.removesuffix(".py").split("/")) for name in files.keys() - named if name.endswith(".py")}
    if spec.kind != "data" and not any(name.endswith(".py") for name in named):
        # A shell script or `python -m` may run any of them.
        named, unread = named | unread.keys(), {}
    digests = {}
    while named:
        path = files[name := named.pop()]
        if path.stat().st_size <= _MOST_BYTES:
            digests[name] = hashlib.sha256(text := path.read_bytes()).digest()
            imported = set(re.findall(r"\w+", b" ".join(_IMPORTS.findall(text)).decode(errors="replace")))
            found = {each for each, parts in unread.items() if parts & imported}
            named, unread = named | found, {each: parts for each, parts in unread.items() if each not in found}
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:8] if digests else None
