"""What a run has recorded: curves, hardware, images and files."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from stoker.api.machines import HardwareWindow
from stoker.api.runs import FileView, MetricSummary, Series
from stoker.server.context import Controlling, NamedRun, Reading
from stoker.server.downloads import attachment, file_stem
from stoker.server.history.files import as_tar, fetched_parts, fetched_size, written_file, written_files
from stoker.server.history.metrics import metrics_json, summaries
from stoker.server.history.windows import hardware_windows
from stoker.server.json_stream import in_blocks
from stoker.server.people.person import redacted_spec_file
from stoker.server.whole_weights import frozen_beside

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


@router.get("/metric-summaries")
def get_metric_summaries(
    run: NamedRun, session: Reading, name: Annotated[list[str] | None, Query()] = None
) -> dict[str, MetricSummary]:
    return summaries(session, run.id, name)


@router.get("/hardware")
def get_hardware(run: NamedRun, session: Reading, steps: Whole = None) -> list[HardwareWindow]:
    """`steps` is the width of each window of steps. By default there are ten."""
    return hardware_windows(session, run, steps)


@router.get("/files")
def list_files(run: NamedRun, control: Controlling, checkpoint: str | None = None) -> list[FileView]:
    """`checkpoint` is best (the default), last or a step."""
    files = written_files(control.home.run(run.id), checkpoint)
    return [{"path": name, "bytes": fetched_size(path)} for name, path in files.items()]


@router.get("/files.tar", response_class=StreamingResponse)
def get_all_files(run: NamedRun, control: Controlling, checkpoint: str | None = None) -> StreamingResponse:
    """All that `/files` lists, as one tar archive."""
    parts = in_blocks(as_tar(written_files(control.home.run(run.id), checkpoint), run.user))
    return StreamingResponse(parts, media_type="application/x-tar", headers=attachment(f"{file_stem(run)}.tar"))


@router.get("/files/{name:path}", response_class=FileResponse)
def get_file(run: NamedRun, name: str, control: Controlling, checkpoint: str | None = None) -> Response:
    path = written_file(control.home.run(run.id), name, checkpoint)
    if redacted := redacted_spec_file(path, run.user):
        return Response(redacted, media_type="application/octet-stream")
    if frozen_beside(path):
        headers = attachment(path.name) | {"Content-Length": str(fetched_size(path))}
        return StreamingResponse(in_blocks(fetched_parts(path)), media_type="application/octet-stream", headers=headers)
    # Always a download, so that a page which a run wrote cannot run as this site.
    return FileResponse(path, media_type="application/octet-stream", filename=name.rpartition("/")[2])
