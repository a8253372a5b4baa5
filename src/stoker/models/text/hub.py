"""Transformers models from the Hugging Face hub or a local folder, pinned so that a run always gets the same one."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import disable_progress_bars

from stoker.models.hub_token import TOKEN, hub_token
from stoker.runtime.checkpoints import CODE_FOLDER
from stoker.runtime.errors import StokerError
from stoker.spec.model import ModelSpec

_CONFIG = "config.json"
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.codes")
# In order of preference. PyTorch reads the second kind without running the pickle's code.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_ANSWER_SECONDS = 30
_SAMPLES, _SAMPLE_BYTES = 256, 2**14


@dataclass(frozen=True)
class Pinned:
    """One state of one model. `dataclasses.asdict` gives what a checkpoint stores of it."""

    name: str
    """A repository of the hub, or the absolute path of a folder."""
    revision: str
    """A commit of the repository, or a fingerprint of the folder."""
    trust_remote_code: bool = False

    @property
    def is_local(self) -> bool:
        return self.name.startswith("/")

    @property
    def keys(self) -> dict[str, Any]:
        """Those of a spec's `model` that name exactly this."""
        return {"name": self.name, "revision": self.revision}

    def folder(self) -> Path:
        """Where its files are. What was fetched once is used from the cache, with no request."""
        if not self.is_local:
            return _cached(self.name, self.revision) or _download(self)
        if _fingerprint(self.name) != self.revision:
            raise StokerError(
                f"model: the files in {self.name} are not those of revision {self.revision}, which the run started "
                "from. Put those back, or start a new run without model.revision."
            )
        return Path(self.name)

    def load(self, auto_class: Any, **options: Any) -> Any:
        """As `auto_class.from_pretrained(name, **options)`, for a model, a tokenizer or a config."""
        return _load(auto_class, self.name, self.folder(), trust_remote_code=self.trust_remote_code, **options)

    def mark(self, checkpoint: Path) -> None:
        """Opening a checkpoint that has a folder of code is for members alone, and this one would run some."""
        if self.trust_remote_code:
            (checkpoint / CODE_FOLDER).mkdir(exist_ok=True)
            (checkpoint / CODE_FOLDER / "remote.txt").write_text(f"{self.name}@{self.revision}\n", encoding="utf-8")


def pin(asked: ModelSpec, default: str = "") -> Pinned:
    """Settle which state of a model a new run gets, and fetch it.

    The hub is asked even for a model that is in the cache, which all people share: it says whether this one may have
    it. Only when the hub does not answer is the cache taken at its word.
    """
    name, trusted = asked.name or default, bool(asked.trust_remote_code)
    if name.startswith("/"):
        pinned = Pinned(name, asked.revision or _fingerprint(name), trusted)
        _require_known(pinned, pinned.folder())
        return pinned
    try:
        pinned = Pinned(name, _commit(name, asked.revision), trusted)
    except Unreachable:
        if cached := _cached(name, asked.revision):
            return Pinned(name, cached.name, trusted)
        raise
    return Pinned(name, _download(pinned).name, trusted)


def load_tokenizer(name: str, revision: str | None) -> Any:
    """A model's, without fetching its weights or running its code."""
    from transformers import AutoTokenizer

    folder = Path(name) if name.startswith("/") else _cached(name, revision)
    if folder is None:
        folder = _fetch(name, _commit(name, revision), *_SMALL_FILES)
    return _load(AutoTokenizer, name, folder, trust_remote_code=False)


class Unreachable(StokerError):
    """The hub gave no answer about the model."""


def _load(auto_class: Any, name: str, folder: Path, **options: Any) -> Any:
    from transformers.utils import logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        return auto_class.from_pretrained(folder, **options)
    except (ValueError, OSError, KeyError, ImportError) as error:
        if "trust_remote_code" in str(error):
            raise _needs_code(name) from None
        raise StokerError(
            f"model: Transformers cannot load {name} as {auto_class.__name__} ({_reason(error)}). "
            "Name a model that suits this task, or upgrade transformers."
        ) from error


def _commit(name: str, revision: str | None) -> str:
    """A download goes on retrying for a long time, so this also shows that anything answers."""
    with _explained(name):
        address = hub.hf_hub_url(name, _CONFIG, revision=revision)
        return str(hub.get_hf_file_metadata(address, token=hub_token(), timeout=_ANSWER_SECONDS).commit_hash or "main")


def _fetch(name: str, commit: str, *patterns: str) -> Path:
    disable_progress_bars()
    with _explained(name):
        return Path(str(hub.snapshot_download(name, revision=commit, allow_patterns=list(patterns), token=hub_token())))


def _download(pinned: Pinned) -> Path:
    fetch = partial(_fetch, pinned.name, pinned.revision)
    # The weights come last, so that a snapshot that has them is whole.
    _require_known(pinned, fetch(*_SMALL_FILES, *(["*.py"] if pinned.trust_remote_code else [])))
    for pattern in _WEIGHTS:
        if _has_weights(folder := fetch(pattern)):
            return folder
    raise StokerError(f"model: {pinned.name} has no weights that Transformers reads. Name one with model.safetensors.")


def _cached(name: str, revision: str | None) -> Path | None:
    config = hub.try_to_load_from_cache(name, _CONFIG, revision=revision)
    if not isinstance(config, str):
        # A download by commit records no branch, so the newest snapshot stands for the default one.
        snapshots = Path(hub.constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
        found = [] if revision else [each for each in snapshots.glob("*") if _has_weights(each)]
        return max(found, key=lambda each: each.stat().st_mtime, default=None)
    return folder if _has_weights(folder := Path(config).parent) else None


def _has_weights(folder: Path) -> bool:
    for pattern in _WEIGHTS:
        whole = folder / pattern.replace("*", "")
        index = whole.with_name(f"{whole.name}.index.json")
        files = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else [whole.name]
        if all((folder / name).exists() for name in set(files)):
            return True
    return False


def _fingerprint(name: str) -> str:
    """Of the files' names and sizes and of bytes from all over each, which takes no time however large they are."""
    folder = Path(name)
    if not (folder / _CONFIG).is_file() or not _has_weights(folder):
        raise StokerError(
            f"model: there is no {_CONFIG} with weights in {name}. Give a folder that save_pretrained wrote."
        )
    digest = hashlib.blake2b(digest_size=8)
    for path in sorted(
        {path for pattern in (_CONFIG, "tokenizer*", "*.jinja", *_WEIGHTS) for path in folder.glob(pattern)}
    ):
        if path.is_file():
            with path.open("rb") as file:
                digest.update(f"{path.name} {(size := path.stat().st_size)}".encode())
                for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                    digest.update(os.pread(file.fileno(), _SAMPLE_BYTES, offset))
    return f"files-{digest.hexdigest()}"


def _require_known(pinned: Pinned, folder: Path) -> None:
    """Before gigabytes are fetched for nothing."""
    from transformers import CONFIG_MAPPING

    try:
        config = dict(json.loads((folder / _CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise StokerError(f"model: the {_CONFIG} of {pinned.name} cannot be read ({_reason(error)}).") from None
    if "auto_map" in config and config.get("model_type") not in CONFIG_MAPPING and not pinned.trust_remote_code:
        raise _needs_code(pinned.name)


def _needs_code(name: str) -> StokerError:
    return StokerError(
        f"model: {name} brings Python code of its own, which would run on the server. "
        "If you have read it and trust it, a member can give model.trust_remote_code=true."
    )


@contextmanager
def _explained(name: str) -> Iterator[None]:
    own_token = (
        f"check that your {TOKEN} may read it" if hub_token() else f"give your token with `stoker secret set {TOKEN}`"
    )
    try:
        yield
    # It is a kind of the next.
    except errors.GatedRepoError:
        raise StokerError(
            f"model: {name} is gated. Accept its terms at {hub.constants.ENDPOINT}/{name}, and {own_token}."
        ) from None
    except errors.RevisionNotFoundError:
        raise StokerError(f"model.revision: {name} has no such branch, tag or commit. Check it.") from None
    except errors.HFValidationError:
        raise StokerError(f"model: expected a name such as owner/model, or a folder, but found {name!r}.") from None
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise StokerError(
                f"model: {hub.constants.ENDPOINT} has no Transformers model {name} that you may read. Check the name; "
                f"if it is private, {own_token}. For a folder, write ./{name}."
            ) from None
        raise Unreachable(
            f"model: could not get {name} from {hub.constants.ENDPOINT} ({_reason(error)}). Check the server's "
            "connection, or name a mirror with env.HF_ENDPOINT=URL. Or download it elsewhere and give model=FOLDER."
        ) from error


def _reason(error: BaseException) -> str:
    return re.sub(r"\s+", " ", str(error).strip().partition("\n")[0])[:200] or type(error).__name__
