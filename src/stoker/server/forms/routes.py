"""What a form needs in order to write a spec, show what it means, and bring its code."""

from contextlib import suppress
from itertools import chain
from pathlib import Path

from fastapi import APIRouter, Request, Response
from sqlalchemy import select

from stoker.api.forms import (
    Augmented,
    AugmentRequest,
    CodeRequest,
    Draft,
    DraftRequest,
    FormField,
    Origin,
    PreparedCode,
)
from stoker.launch.submitter import Submitter
from stoker.runtime.errors import ConflictError, NotFoundError, StokerError
from stoker.server.context import Asker, Controlling, NamedRun, Reading
from stoker.server.datasets.browser_routes import imported_folder
from stoker.server.forms.code_edits import prepare_code
from stoker.server.forms.drafts import draft
from stoker.server.forms.fields import in_form_order
from stoker.server.people.permissions import may_set
from stoker.server.people.person import redacted_spec_file
from stoker.server.runs.snapshots import submitted_files
from stoker.spec.augment import AugmentSpec
from stoker.spec.data import DataSpec
from stoker.store.find import find_run
from stoker.store.tables import DatasetRow, RemovedDatasetRow

router = APIRouter(prefix="/api")

_MOST_EDITED_BYTES = 2**20


@router.get("/forms/fields")
def list_fields(person: Asker) -> list[FormField]:
    """Those that whoever asks may set."""
    return [field for field in in_form_order() if may_set(person, field["key"])]


@router.post("/forms/drafts")
def make_draft(request: DraftRequest, control: Controlling, session: Reading, person: Asker) -> Draft:
    """Nothing is stored. A spec with mistakes is answered too, with its `problems`."""

    def imported(name: str) -> Path | None:
        with suppress(NotFoundError, ConflictError):
            return imported_folder(name, control, session)
        return None

    return draft(request, person, imported)


@router.post("/forms/augmentations")
def preview_augmentation(
    asked: AugmentRequest, request: Request, control: Controlling, session: Reading
) -> list[Augmented]:
    folder, augment = imported_folder(asked["dataset"], control, session), AugmentSpec.parse(asked["augment"])
    question = {"kind": "augment", "folder": str(folder), "augment": augment.dump(), "seed": asked["seed"]}
    answer: list[Augmented] = request.app.state.predictor.ask(question)
    return answer


@router.post("/forms/code", status_code=201)
def send_code(request: CodeRequest, control: Controlling, session: Reading, person: Asker) -> PreparedCode:
    person.require_member("A file from the editor")
    run = find_run(session, request["base"]) if request["base"] else None
    base = control.home.run(run.id) if run else None
    owner = run.user if run and person.token and run.user != person.name else None
    prepared = prepare_code(control.home, person.name, base, request["files"], owner=owner)
    if run and base and (run.user == person.name or not person.token):
        prepared["environment"] |= Submitter.read(base).settings
    return prepared


@router.get("/runs/{run}/origin")
def get_origin(run: NamedRun, control: Controlling, session: Reading, person: Asker) -> Origin:
    """The spec as it was submitted, with automatic choices still open. It names the very images that were used."""
    folder = control.home.run(run.id)
    spec = folder.read_record().spec
    if not person.controls(run.user):
        spec.pop("env", None)
    if not person.is_admin and spec.get("priority", 0) > 0:
        del spec["priority"]
    versions = (
        select(table.name, table.version).filter_by(id=run.dataset) for table in (DatasetRow, RemovedDatasetRow)
    )
    if dataset := next(chain.from_iterable(map(session.execute, versions)), None):
        exact, fold = f"{dataset.name}@{dataset.version}", DataSpec.parse(spec["data"]).held_out
        spec["data"] = {"path": exact, "folds": fold.total, "fold": fold.number} if fold else exact
    files = submitted_files(folder).items()
    return {
        "spec": spec,
        "spellings": Submitter.read(folder).spellings,
        "files": [{"path": name, "bytes": path.stat().st_size} for name, path in files],
    }


@router.get("/runs/{run}/origin/{name:path}", response_class=Response)
def get_source(run: NamedRun, name: str, control: Controlling) -> Response:
    if not (path := submitted_files(control.home.run(run.id)).get(name)):
        raise NotFoundError(f"The code of run {run.id} has no file {name!r}.")
    if path.stat().st_size > _MOST_EDITED_BYTES or b"\0" in (content := path.read_bytes()):
        raise StokerError(f"{name} is not a text of up to 1 MB, so it cannot be shown. A clone takes it as it is.")
    return Response(redacted_spec_file(path, run.user) or content, media_type="text/plain")
