"""From the `data` of a request to a dataset: one that is known, or a new import."""

from dataclasses import dataclass
from hashlib import blake2b
from importlib.util import find_spec

from sqlalchemy import select

from stoker.control import datasets
from stoker.control.edit import Edit
from stoker.datasets.families import Survey, family_for, open_dataset, survey
from stoker.datasets.images.formats import NO_HEIC
from stoker.datasets.sources.confinement import confined
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.server.people.person import Person
from stoker.server.uploads.folder import UploadFolder
from stoker.spec.data import DataSpec
from stoker.spec.input_keys import Input, dotted, require_suited
from stoker.spec.run import Spec
from stoker.spec.task_keys import require_taken
from stoker.store.find import find_dataset
from stoker.store.tables import DatasetRow
from stoker.tasks.registry import DEFAULT_TASK


@dataclass(frozen=True)
class Source:
    """Images that have been looked at, and are imported when they are first used."""

    spec: DataSpec
    person: Person
    # None for a dataset that is named, and so is there already.
    found: Survey | None
    # The keys that belong to a run and not to the import.
    of_the_run: dict[str, int | None]

    @classmethod
    def look_at(cls, home: Home, person: Person, spec: DataSpec) -> "Source":
        of_the_run = {"folds": spec.folds, "fold": spec.fold}
        spec = spec.model_copy(update=dict.fromkeys(of_the_run))
        if not spec.is_source:
            return cls(spec, person, None, of_the_run)
        with confined(person.bounds(home)):
            return cls(spec, person, survey(spec), of_the_run)

    def register(self, edit: Edit, name: str | None = None) -> DatasetRow:
        if self.found:
            if named := edit.session.scalar(select(DatasetRow).where(DatasetRow.name == name)):
                self.person.require_owner(named.user, f"The dataset {name}")
            upload = UploadFolder.holding(edit.home, self.spec.path)
            source = upload.origin(self.spec.path) if upload else self.spec.path
            user, bounds = self.person.name, self.person.bounds(edit.home)
            spec = self.spec.model_copy(update={"task": None if self.found.is_guess else self.found.task})
            content, family = _content(edit.home, self.found), self.found.family
            return datasets.add(edit, spec, content, family, name=name, source=source, user=user, bounds=bounds)
        row = find_dataset(edit.session, self.spec.path)
        is_same_task = self.spec.task in (None, self._task(edit, row))
        if options := sorted(self.spec.dump().keys() - {"path", "task" if is_same_task else ""}):
            raise StokerError(
                f"data.{options[0]}: has no effect, since {row.name} is already imported. "
                f"To import it another way, give its source: {row.source}"
            )
        return row

    def with_task(self, edit: Edit, dataset: DatasetRow, spec: Spec) -> Spec:
        """A run stores its task, and is refused if it has keys of another."""
        task = self._task(edit, dataset)
        searched = spec.search.space if spec.search else ()
        require_taken({*spec.dump(), *searched}, "RunKeys", task)
        # Not the spec's own check, since a run's settings hold both a budget and the steps that it came to.
        if "budget" in (keys := {*spec.dump(), *searched}) and (both := sorted(keys & {"epochs", "steps"})):
            raise StokerError(f"budget: give it or {both[0]}, not both.")
        require_suited([*dotted(spec.dump()), *searched], self._input(edit, dataset))
        return spec.model_copy(update={"data": self.spec.model_copy(update={"task": task, **self.of_the_run})})

    def _input(self, edit: Edit, dataset: DatasetRow) -> Input:
        if self.found:
            return self.found.input
        if dataset.job:
            request = edit.home.job(dataset.job).read_record().spec["request"]
            return family_for(DataSpec.parse(request["data"])).Dataset.input
        return open_dataset(edit.home.datasets / dataset.id).input

    def _task(self, edit: Edit, dataset: DatasetRow) -> str:
        if self.found:
            return self.found.task
        if dataset.job:
            request = edit.home.job(dataset.job).read_record().spec["request"]
            return str(request["data"].get("task", DEFAULT_TASK))
        return open_dataset(edit.home.datasets / dataset.id).target.task


def _content(home: Home, found: Survey) -> str:
    """Unchanged files are imported again if some were skipped for want of a reader that has been installed since."""
    folder = home.datasets / found.id
    is_readable = folder.exists() and find_spec("pillow_heif")
    if is_readable and any(NO_HEIC in each["reason"] for each in open_dataset(folder).skipped):
        return blake2b(f"{found.id} heic".encode(), digest_size=8).hexdigest()
    return found.id
