"""The web UI's files. They hold no data, so they need no sign-in."""

import html
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from stoker.runtime.errors import NotFoundError
from stoker.server.palette import PALETTE
from stoker.tasks.registry import TASKS, part

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).parent.parent / "static"
_SHARES = " ".join(name for task in TASKS for name in getattr(part(task, "settings"), "SHARES", ()))


@router.get("/assets/{name}")
def get_asset(name: str) -> Response:
    if name not in {path.name for path in STATIC.glob("assets/*")}:
        raise NotFoundError(f"There is no file {name!r}. Reload the page.")
    # Each name holds a hash of its content.
    return FileResponse(STATIC / "assets" / name, headers={"Cache-Control": "public, max-age=31536000, immutable"})


@router.get("/{view:path}")
def get_page(view: str, request: Request) -> Response:
    """Every view has its own address, and the web UI itself tells them apart."""
    if view.split("/")[0] == "api":
        raise NotFoundError(f"There is no route /{view}.")
    if not (index := STATIC / "index.html").exists():
        raise NotFoundError("The web UI has not been built. In a checkout, run `make web`.")
    head = f'<head><base href="{html.escape(request.state.prefix)}/"><meta name="shares" content="{_SHARES}">'
    head += f'<meta name="palette" content="{" ".join(PALETTE)}">'
    return HTMLResponse(index.read_text().replace("<head>", head), headers={"Cache-Control": "no-cache"})
