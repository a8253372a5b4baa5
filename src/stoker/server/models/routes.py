"""What can be done with a trained model. One image or text is answered at once; all else is a job."""

from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import FileResponse

from stoker.api.jobs import JobView
from stoker.api.models import (
    Evaluation,
    EvaluationRequest,
    ExportRequest,
    Inspection,
    ModelOffers,
    Prediction,
    PredictionRequest,
    TextPrediction,
    TextRequest,
)
from stoker.control import jobs
from stoker.runtime.checkpoints import METADATA_FILE, Checkpoints
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.files import read_json
from stoker.server.context import Asker, Controlling, NamedRun, Reading
from stoker.server.downloads import attachment, file_stem
from stoker.server.jobs.results import job_result
from stoker.server.jobs.views import job_view
from stoker.server.models import evaluations
from stoker.server.models.predictor import Predictor
from stoker.server.models.source import ModelSource, find_model
from stoker.server.models.workload import repays_gpu
from stoker.server.uploads.routes import TAKES_BYTES
from stoker.store.find import find_job
from stoker.store.tables import RunRow


@asynccontextmanager
async def _with_predictor(app: FastAPI) -> AsyncIterator[None]:
    with closing(Predictor(app.state.control.home)) as app.state.predictor:
        yield


router = APIRouter(prefix="/api", lifespan=_with_predictor)


async def _image(request: Request, name: str = "image") -> dict[str, str]:
    return {"name": name, "content": b64encode(await request.body()).decode()}


def _model(model: str, control: Controlling, session: Reading, person: Asker) -> ModelSource:
    return find_model(control.home, session, person, model)


UploadedImage = Annotated[dict[str, str], Depends(_image)]
NamedModel = Annotated[ModelSource, Depends(_model, scope="function")]


@router.get("/models/offers")
def get_offers(run: NamedRun, control: Controlling) -> ModelOffers:
    """Of a data run that has a checkpoint."""
    checkpoint = Checkpoints(control.home.run(run.id).checkpoints).select("best").path
    offers: ModelOffers = {"input": "image", "exports": ["onnx", "safetensors"], "fields": [], "base": False}
    # A run that is training may just have pruned it.
    with suppress(FileNotFoundError):
        return offers | read_json(checkpoint / METADATA_FILE).get("offers", {})  # type: ignore[no-any-return]
    raise NotFoundError(f"Run {run.id} has no model that Stoker can open.")


@router.post("/models/prediction", openapi_extra=TAKES_BYTES)
def predict_image(model: NamedModel, image: UploadedImage, request: Request) -> Prediction:
    answer: Prediction = request.app.state.predictor.ask({"kind": "predict", "model": model.dump(), "image": image})
    return answer


@router.post("/models/text-prediction")
def predict_text(asked: TextRequest, request: Request, control: Controlling, person: Asker) -> TextPrediction:
    with control.database() as session:
        model = find_model(control.home, session, person, asked["model"])
    question = {"text": asked["text"], "pair": asked.get("pair"), "base": asked.get("base", False)}
    answer: TextPrediction = request.app.state.predictor.ask(
        {"kind": "predict", "model": model.dump(), **question}, person.name
    )
    return answer


@router.post("/models/inspection", openapi_extra=TAKES_BYTES)
def inspect_image(model: NamedModel, image: UploadedImage, request: Request, label: str | None = None) -> Inspection:
    """`label` names the output that Grad-CAM explains. By default it is the model's answer."""
    question = {"kind": "inspect", "model": model.dump(), "image": image, "label": label}
    answer: Inspection = request.app.state.predictor.ask(question)
    return answer


@router.post("/models/evaluations", status_code=201)
def start_evaluation(request: EvaluationRequest, control: Controlling, person: Asker) -> JobView:
    """If the result exists, the job has finished already."""
    return job_view(control, evaluations.start(control, person, request))


@router.get("/models/evaluations/{job}")
def get_evaluation(job: str, control: Controlling, session: Reading) -> Evaluation:
    evaluation: Evaluation = job_result(control.home, session, job, "evaluate")
    return evaluation


@router.post("/models/predictions", status_code=201)
def start_predictions(request: PredictionRequest, control: Controlling, person: Asker) -> JobView:
    """The job's file has one `Prediction` on each line."""
    inputs, texts = request.get("inputs", []), request.get("texts", [])
    if not (inputs or texts) or not all(each["path"].startswith("/") for each in inputs):
        raise StokerError("inputs: expected one or more images, tables or folders, each with an absolute path.")
    with control.database() as session:
        model = find_model(control.home, session, person, request["model"])
    work: dict[str, Any] = {
        "model": model.dump(),
        "inputs": inputs,
        "texts": texts,
        "file": "predictions.jsonl",
        "bounds": person.bounds(control.home),
    }
    work |= {"threshold": request.get("threshold"), "drawings": request.get("drawings", False)}
    gpu = repays_gpu(control.home, person, model, work)
    with control.edit() as edit:
        job = jobs.add(edit, "predict", work, user=person.name, run=model.run, gpu=gpu)
    return job_view(control, job)


@router.post("/models/exports", status_code=201)
def start_export(request: ExportRequest, control: Controlling, person: Asker) -> JobView:
    with control.edit() as edit:
        model = find_model(control.home, edit.session, person, request["model"])
        file = f"model.{'zip' if request['format'] in ('folder', 'adapter') else request['format']}"
        work = {"model": model.dump(), "dataset": model.dataset, "format": request["format"], "file": file}
        job = jobs.add(edit, "export", work, user=person.name, run=model.run, dataset=model.dataset)
    return job_view(control, job)


@router.get("/models/files/{job}", response_class=FileResponse)
def get_job_file(
    job: str, control: Controlling, session: Reading, part: Literal["file", "tokenizer"] = "file"
) -> FileResponse:
    """The file that an export or a bulk prediction made, or an export's tokenizer."""
    if not (name := job_result(control.home, session, job, "export", "predict").get(part)):
        raise NotFoundError(f"Job {job} made no {part}.")
    folder, called = control.home.job(job), name
    if run := session.get(RunRow, find_job(session, job).run or ""):
        # Two formats come as zip archives.
        told = f"{folder.read_record().spec['request']['format']}.zip" if name.endswith(".zip") else name
        called = file_stem(run) + f"-{told}".removeprefix("-model")
    return FileResponse(folder.output / name, media_type="application/octet-stream", headers=attachment(called))
