"""Gets what a request names onto the server: a path that the server shares stays as it is, and others are uploaded."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.client.connection import ON_SERVER, Connection
from stoker.client.specs import DATA_KEYS, is_model_folder, is_weights, map_text
from stoker.client.uploads import OnUpload, upload
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.files import identities
from stoker.spec.data import DataSpec
from stoker.spec.run import Spec
from stoker.spec.search import combinations
from stoker.spec.sweep import member_spec, names_an_input
from stoker.spec.text import apply_overrides

if TYPE_CHECKING:
    from stoker.api.uploads import Place


class Placer:
    def __init__(self, connection: Connection, on_upload: OnUpload | None = None) -> None:
        self._connection, self._on_upload = connection, on_upload

    def is_shared(self, path: str | Path, *, as_data: bool = True) -> bool:
        """Whether the server sees this very file. `as_data` also asks whether it would read it for this user."""
        if self._connection.is_own_server:
            return True
        if not os.access(path, os.F_OK):
            raise NotFoundError(f"{path} does not exist. For a path on the server's machine, write {ON_SERVER}{path}.")
        query = {"path": str(path), "identity": " ".join(identities(path))}
        place: Place = self._connection.call("GET", "/places", params=query)
        return place["shared"] and (place["allowed"] or not as_data)

    def mirror(self, paths: Iterable[str | Path]) -> str:
        """Uploads files. The answer, put before one's path here, gives its path on the server."""
        files = {os.path.normpath(path).lstrip("/") or ".": path for path in paths}
        top = upload(self._connection, files, self._on_upload)["path"]
        self._connection.mirrors.add(top)
        return top

    def file(self, path: str) -> str:
        if path.startswith(ON_SERVER) or self.is_shared(path):
            return path.removeprefix(ON_SERVER)
        return self.mirror([path]) + path

    def folder(self, path: str) -> str:
        """A Transformers model. What a clone keeps in .git is not sent."""
        if path.startswith(ON_SERVER) or self.is_shared(path):
            return path.removeprefix(ON_SERVER)
        files = (*Path(path).glob("[!.]*"), *Path(path).glob("[!.]*/config.json"))
        return self.mirror([path, *filter(Path.is_file, files)]) + path

    def images(self, paths: list[str]) -> list[str]:
        """Single files, or folders of images or of texts."""
        from stoker.datasets.sources.walk import find_images, walk

        def documents(folder: Path) -> list[Path]:
            return [Path(file.location) for file in walk(str(folder)) if file.path.lower().endswith(".txt")]

        missing = [path for path in paths if not path.startswith(ON_SERVER) and not self.is_shared(path)]
        files = [file for path in map(Path, missing) for file in list(find_images(path)) or documents(path)]
        top = self.mirror([*missing, *files]) if missing else ""
        return [top + path if path in missing else path.removeprefix(ON_SERVER) for path in paths]

    def data(self, values: dict[str, Any]) -> dict[str, Any]:
        """The keys of a spec's `data`."""
        placed: dict[str, Any] = self._with_paths({"data": values}, [DataSpec.parse(values)])["data"]
        return placed

    def spec(self, spec: Spec) -> dict[str, Any]:
        values, space = spec.dump(), spec.search.space if spec.search else {}
        inputs = {key: each for key, each in space.items() if names_an_input(key) and key.startswith("data")}
        sources = [member_spec(values, point).data for point in combinations(inputs)] if inputs else []
        return self._with_paths(values, [data for data in (spec.data, *sources) if data])

    def overrides(self, values: dict[str, Any]) -> dict[str, Any]:
        """Dotted keys, for a spec that the server has."""
        given = {key: each for key, each in values.items() if key.split(".")[0] == "data"}
        data = apply_overrides({}, given).get("data") or {}
        is_named = not isinstance(data, dict) or "path" in data
        return self._with_paths(values, [DataSpec.parse(data)] if is_named else [])

    def _in_place(self, path: str) -> str:
        """A path of `share`, which may be one that the run will make."""
        if path.startswith(ON_SERVER):
            return path.removeprefix(ON_SERVER)
        link = Path(path)
        if self.is_shared(next(filter(os.path.exists, (link, *link.parents))), as_data=False):
            return path
        if link.is_symlink() and link.readlink().is_absolute():
            return os.fspath(link.readlink())
        raise StokerError(
            f"share: the server cannot reach {path}, so the run cannot write there. Leave it out and fetch the "
            f"run's files with `stoker get`, or name a path of the server's: share={ON_SERVER}/path."
        )

    def _with_paths(self, values: dict[str, Any], sources: list[DataSpec]) -> dict[str, Any]:
        named = {path for data in sources for path in _own_paths(data)}
        is_shared = all(self.is_shared(path) for path in named)
        top = "" if is_shared else self.mirror({*named, *(file for data in sources for file in _files_of(data))})

        def convert(key: str, text: str) -> str:
            if key in DATA_KEYS:
                return top + text if text in named else text.removeprefix(ON_SERVER)
            if is_weights(key, text):
                return self.file(text)
            if is_model_folder(key, text):
                return self.folder(text)
            if key == "share":
                return self._in_place(text)
            return text.removeprefix(ON_SERVER) if key == "python" else text

        placed: dict[str, Any] = map_text("", values, convert)
        return placed


def _own_paths(data: DataSpec) -> list[str]:
    return [path for key in DataSpec.PATH_KEYS if (path := getattr(data, key)) and path.startswith("/")]


def _files_of(data: DataSpec) -> Iterator[str]:
    """Those that an import would read, besides the ones that the spec names."""
    from stoker.datasets.dense import family as dense
    from stoker.datasets.families import family_for
    from stoker.datasets.sources.kinds import files_of
    from stoker.datasets.text.source import text_files

    if not data.path.startswith("/"):
        return
    if Path(data.path).is_file() and (labels := Path(data.path).with_name("labels.txt")).is_file():
        yield str(labels)
    is_all_here = len(_own_paths(data)) == sum(bool(getattr(data, key)) for key in DataSpec.PATH_KEYS)
    if is_all_here and family_for(data).Dataset.input == "text":
        yield from text_files(data)
    elif is_all_here:
        yield from dense.files(data) if dense.recognises(data) else files_of(data)
