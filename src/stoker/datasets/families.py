"""The families of datasets. Those of one family are found, stored and learnt from alike, whatever their task."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from stoker.datasets.version import DatasetVersion, read_manifest
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from stoker.spec.input_keys import Input, dotted, require_suited

# Hears the inputs that are done, and their total.
Progress = Callable[[int, int], None]

# In the order in which they are asked whether a source is theirs.
_FAMILIES = {
    "dense": "stoker.datasets.dense.family",
    "generation": "stoker.datasets.chats.family",
    "text": "stoker.datasets.text.family",
    "vision": "stoker.datasets.images.family",
}
# That of a dataset or a model that names none.
DEFAULT_FAMILY = "vision"


@dataclass(frozen=True)
class Survey:
    id: str
    """The same for as long as the source and the options are."""
    images: int | None
    """Unknown for an archive."""
    task: str
    input: Input = "image"
    is_guess: bool = False
    """Whether only the import can confirm the task."""
    family: str = DEFAULT_FAMILY


class Family(Protocol):
    """A module, which loads no torch. Its counterpart for models is in `models/families.py`."""

    Dataset: type[DatasetVersion]

    def recognises(self, spec: DataSpec) -> bool | Survey:
        """Whether a source is of this family. One that had to list it all to tell may answer with its survey."""

    def survey(self, spec: DataSpec) -> Survey:
        """A quick look, which decodes nothing: is it a dataset, and has it changed?"""

    def build(self, spec: DataSpec, scratch: Path, previous_folder: Path | None, progress: Progress) -> Path:
        """Write a version into a new folder in `scratch`, and return that."""


def family_for(spec: DataSpec) -> Family:
    return family_named(_recognised(spec)[0])


def _recognised(spec: DataSpec) -> tuple[str, bool | Survey]:
    return next((name, answer) for name in _FAMILIES if (answer := family_named(name).recognises(spec)))


def survey(spec: DataSpec) -> Survey:
    name, answer = _recognised(spec)
    family = family_named(name)
    require_suited(dotted({"data": spec.dump()}), family.Dataset.input)
    found = answer if isinstance(answer, Survey) else family.survey(spec)
    return replace(found, input=family.Dataset.input, family=name)


def family_name(folder: Path) -> str:
    return str(read_manifest(folder).get("family", DEFAULT_FAMILY))


def open_dataset(folder: Path) -> DatasetVersion:
    return family_named(family_name(folder)).Dataset(folder)


def family_named(name: str) -> Family:
    if name not in _FAMILIES:
        raise StokerError(f"This version of Stoker does not know {name} datasets. Upgrade it.")
    return cast(Family, import_module(_FAMILIES[name]))
