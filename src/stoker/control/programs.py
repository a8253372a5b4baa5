"""A digest of the code that a run will execute, by which a table keeps runs of different code apart."""

import hashlib
import os
import re
import shlex
from collections import defaultdict
from pathlib import Path

from stoker.launch.workspace.written import files_under
from stoker.spec.run import Spec

# Of import statements, with the names in their brackets. Parsing the files would take a hundred times as long.
_IMPORTS = re.compile(rb"(?m)^[ \t]*(?:from|import)[ \t][^\n(]*(?:\([^)]*)?")
# A larger file that a command names is data.
_MOST_BYTES = 2**20


def program_digest(spec: Spec, code: Path) -> str | None:
    """Of the files that the spec names, and the copied Python that they may import. None if there are none.

    So a new script for plots, or a file of results, does not make the next seed another experiment.
    """
    files = dict(files_under(code))
    reference = spec.trial or (spec.model and spec.model.code_reference) or ""
    words = [*shlex.split(spec.command or ""), reference.rpartition(":")[0]]
    named = {os.path.normpath(word.rpartition("=")[2]) for word in words} & files.keys()
    # By each word that may import them.
    unread = defaultdict(set)
    for name in files.keys() - named:
        for part in name.removesuffix(".py").split("/") if name.endswith(".py") else ():
            unread[part].add(name)
    if spec.kind != "data" and not any(name.endswith(".py") for name in named):
        # A shell script or `python -m` may run any of them.
        named.update(*unread.values())
        unread.clear()
    digests = {}
    while named:
        path = files[name := named.pop()]
        if name not in digests and path.stat().st_size <= _MOST_BYTES:
            digests[name] = hashlib.sha256(text := path.read_bytes()).digest()
            statements = b" ".join(_IMPORTS.findall(text)) if unread else b""
            for word in re.findall(r"\w+", statements.decode(errors="replace")):
                named.update(unread.pop(word, ()))
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:8] if digests else None
