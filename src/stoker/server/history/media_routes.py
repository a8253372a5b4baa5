"""What a run has logged beside its curves: images, texts, tables and histograms."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse
from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.api.runs import LoggedHistogram, LoggedImage, LoggedTable, LoggedText, MediaEntry
from stoker.runtime.errors import NotFoundError
from stoker.server.context import Controlling, NamedRun, Reading
from stoker.store import series
from stoker.store.tables import EventRow, RunRow

router = APIRouter(prefix="/api/runs/{run}")

Entry = Annotated[int | None, Query(ge=0, le=2**53, description="Only the one with this `id` in the list of media.")]


@router.get("/media")
def list_media(run: NamedRun, session: Reading) -> list[MediaEntry]:
    """The texts, tables and histograms, without what they hold."""
    columns = select(EventRow.id, EventRow.kind, EventRow.data["name"].as_string(), EventRow.step)
    which = EventRow.run == run.id, EventRow.kind.in_(("text", "table", "histogram"))
    rows: Any = session.execute(columns.where(*which).order_by(EventRow.id))
    return [{"id": entry, "kind": kind, "name": name, "step": step} for entry, kind, name, step in rows]


@router.get("/texts")
def list_texts(run: NamedRun, session: Reading, name: str | None = None, entry: Entry = None) -> list[LoggedText]:
    return _logged(session, run, "text", name, entry)


@router.get("/tables")
def list_tables(run: NamedRun, session: Reading, name: str | None = None, entry: Entry = None) -> list[LoggedTable]:
    return _logged(session, run, "table", name, entry)


@router.get("/histograms")
def list_histograms(
    run: NamedRun, session: Reading, name: str | None = None, entry: Entry = None
) -> list[LoggedHistogram]:
    return _logged(session, run, "histogram", name, entry)


def _logged(session: Session, run: RunRow, kind: str, name: str | None, entry: int | None) -> list[Any]:
    query = select(EventRow).where(EventRow.run == run.id, EventRow.kind == kind).order_by(EventRow.id)
    if name is not None:
        query = query.where(EventRow.data["name"].as_string() == name)
    if entry is not None:
        query = query.where(EventRow.id == entry)
    return [{**each.data, "step": each.step} for each in session.scalars(query)]


@router.get("/images")
def list_images(run: NamedRun, session: Reading) -> list[LoggedImage]:
    return [
        {"id": each.id, "name": each.data["name"], "step": each.step}
        for each in series.events(session, run.id, "image")
    ]


@router.get("/images/{image}", response_class=FileResponse)
def get_image(run: NamedRun, image: int, control: Controlling, session: Reading) -> FileResponse:
    event = session.get(EventRow, image) if 0 <= image < 2**63 else None
    if event and (event.run, event.kind) == (run.id, "image"):
        folder = control.home.run(run.id).attempt(event.attempt).images
        if (path := folder / event.data["file"]).parent == folder and path.is_file():
            return FileResponse(path, media_type="image/png" if path.suffix == ".png" else "image/jpeg")
    raise NotFoundError(f"Run {run.id} has no image {image}.")
