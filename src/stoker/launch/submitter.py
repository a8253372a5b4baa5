"""What a run has of the person who submitted it, besides the spec and the code."""

from dataclasses import asdict, dataclass, field
from typing import Self

from stoker.runtime.files import read_json, write_json
from stoker.runtime.folders import RunFolder


@dataclass(frozen=True)
class Submitter:
    # Variables that travelled with it.
    settings: dict[str, str] = field(default_factory=dict)
    # The names that were given with -e, and the run or sweep under which their values are kept.
    secrets: list[str] = field(default_factory=list)
    holder: str | None = None
    # For each dotted key, how its values were typed, by their JSON.
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    chose_seed: bool = False
    # A sweep of commands fills in `best` where it was not given.
    chose_best: bool = False

    def write(self, folder: RunFolder) -> None:
        write_json(folder.submitter_file, asdict(self))

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        return cls(**read_json(folder.submitter_file)) if folder.submitter_file.exists() else cls()
