"""Looking at an example as a language model gets it. The warm predictor tokenizes it."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from sqlalchemy import select

from stoker.api.datasets import TokenizedExample
from stoker.api.models import SplitName
from stoker.datasets.chats.dataset import ChatDataset
from stoker.datasets.families import open_dataset
from stoker.datasets.sources.confinement import confined, require_allowed
from stoker.runtime.errors import ForbiddenError, NotFoundError
from stoker.server.context import Asker, Controlling
from stoker.server.datasets.browser_routes import Imported
from stoker.spec.model import ModelSpec
from stoker.store.tables import RunRow

router = APIRouter(prefix="/api")


@router.get("/datasets/{dataset}/{split}/tokens")
def get_dataset_tokens(
    folder: Imported,
    split: SplitName,
    request: Request,
    control: Controlling,
    person: Asker,
    index: Annotated[int, Query(ge=0, le=10**12)] = 0,
    model: Annotated[str | None, Query(min_length=1, max_length=4096)] = None,
) -> TokenizedExample:
    """`model` is a name on the hub, or a folder. By default it is the base of the dataset's latest run."""
    if not isinstance(open_dataset(folder), ChatDataset):
        raise NotFoundError("Only a dataset for generation has a template to show.")
    asked: dict[str, Any]
    if model is None:
        with control.database() as session:
            specs = session.scalars(
                select(RunRow.spec).where(RunRow.dataset == folder.name).order_by(RunRow.created.desc())
            )
            asked = next((spec["model"] for spec in specs if spec.get("model", {}).get("revision")), {})
    elif person.role == "viewer":
        raise ForbiddenError("A viewer may not have the server fetch a model. Leave out model.")
    else:
        asked = ModelSpec.parse({"name": model}).dump()
        if model.startswith("/"):
            person.require_member("A file of weights")
            with confined(person.bounds(control.home)):
                require_allowed(model)
    question = {"kind": "tokens", "folder": str(folder), "split": split, "index": index, "model": asked}
    example: TokenizedExample = request.app.state.predictor.ask(question, person.name)
    return example
