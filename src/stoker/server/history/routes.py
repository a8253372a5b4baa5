"""What a run has recorded: curves, hardware, images and files."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from stoker.api.machines import HardwareWindow
from stoker.api.runs import FileView, LoggedImage, LoggedText, Series
from stoker.runtime.errors import NotFoundError
from stoker.server.context import Controlling, NamedRun, Reading
from stoker.server.history.files import written_file, written_files
from stoker.server.history.metrics import metrics_json
from stoker.server.history.windows import hardware_windows
from stoker.server.json_stream import in_blocks
from stoker.server.people.person import redacted_spec_file
from stoker.server.runs.views import logged_text
from stoker.store import series
from stoker.store.tables import EventRow

router = APIRouter(prefix="/api/runs/{run}")

Whole = Annotated[int | None, Query(ge=0, le=2**53)]


@router.get("/metrics", response_model=dict[str, Series])
def get_metrics(
    run: NamedRun,
    control: Controlling,
    name: Annotated[list[str] | None, Query()] = None,
    points: Annotated[int | None, Query(ge=4, le=2**53)] = None,
    first_step: Whole = None,
    last_step: Whole = None,
) -> StreamingResponse:
    """Every point, or at most `points` of each metric with its spikes kept."""
    steps = (first_step or 0, 2**53 if last_step is None else last_step)
    parts = metrics_json(control.database, run.id, name, steps, points)
    return StreamingResponse(in_blocks(parts), media_type="application/json")


@router.get("/hardware")
def get_hardware(run: NamedRun, session: Reading, steps: Whole = None) -> list[HardwareWindow]:
    """`steps` is the width of each window of steps. By default there are ten."""
    return hardware_windows(session, run, steps)


@router.get("/texts")
def list_texts(run: NamedRun, session: Reading) -> list[LoggedText]:
    return list(map(logged_text, series.events(session, run.id, "text")))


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


@router.get("/files")
def list_files(run: NamedRun, control: Controlling, checkpoint: str | None = None) -> list[FileView]:
    """`checkpoint` is best (the default), last or a step."""
    files = written_files(control.home.run(run.id), checkpoint)
    return [{"path": name, "bytes": path.stat().st_size} for name, path in files.items()]


@router.get("/files/{name:path}", response_class=FileResponse)
def get_file(run: NamedRun, name: str, control: Controlling, checkpoint: str | None = None) -> Response:
    path = written_file(control.home.run(run.id), name, checkpoint)
    if redacted := redacted_spec_file(path, run.user):
        return Response(redacted, media_type="application/octet-stream")
    # Always a download, so that a page which a run wrote cannot run as this site.
    return FileResponse(path, media_type="application/octet-stream", filename=name.rpartition("/")[2])
