"""Which network a run trains, and the weights that it starts from."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from stoker.spec.base import KeyProblem, Section, Whole

RUN_PREFIX = "run:"
BUNDLE_SUFFIX = ".safetensors"
BUILT_IN_NETWORKS = ("convnet", "lenet", "alexnet", "googlenet")
WEIGHT_WORDS = ("pretrained", "none")


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, str) and each for each in value)


def _weights(value: Any) -> Any:
    if not (value is None or _is_names(value) or _is_names([value])):
        raise ValueError(f"expected pretrained, none, run:ID, a file or a list of files, but found {value!r:.80}")
    return value


def _freeze(value: Any) -> Any:
    if not (isinstance(value, bool | None) or _is_names(value)):
        raise ValueError(f"expected true, false or a list of layers such as [conv1,layer1], but found {value!r:.80}")
    return value


def _as_text(value: Any) -> Any:
    # A short commit may be all digits.
    return str(value) if type(value) is int else value


class ModelSpec(Section):
    name: Annotated[str, Field(min_length=1)] | None = None
    """auto, lenet, alexnet, googlenet, convnet, a timm name, net.py:build, run:ID, or an exported .safetensors file.
    For text, a name on the Hugging Face hub, or a folder that Transformers loads."""
    weights: Annotated[str | list[str] | None, BeforeValidator(_weights)] = None
    """pretrained, none, run:ID, or one or several files. Of several, a later one wins."""
    freeze: Annotated[bool | list[str] | None, BeforeValidator(_freeze)] = None
    """True trains only the last layer. A list names the layers that stay as they are."""
    size: Annotated[Whole, Field(ge=4, le=2048)] | None = None
    """The side, in pixels, to which stored images are scaled for the network."""
    revision: Annotated[str, Field(pattern=r"^\w[\w./-]*$"), BeforeValidator(_as_text)] | None = None
    """For text: a branch, tag or commit on the hub. The commit is recorded, and the run keeps to it."""
    trust_remote_code: bool | None = None
    """For text: run the Python code that the model brings. Only a member may."""
    max_length: Annotated[Whole, Field(ge=8, le=2**20)] | None = None
    """For text: the most tokens of one example."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        value = {"name": value} if isinstance(value, str) else value
        if isinstance(value, dict) and value.get("name") == "auto":
            return {key: item for key, item in value.items() if key != "name"}
        return value

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        name = self.name or ""
        if name.startswith(RUN_PREFIX) or self.bundle:
            if self.weights:
                raise KeyProblem("weights", f"has no effect, since {name} brings its own")
        elif name.endswith((".pt", ".pth", ".ckpt", ".bin")):
            raise KeyProblem("name", f"{name} holds only weights. Name the network, and give it as model.weights")
        elif (":" in name or name.endswith(".py")) and not re.fullmatch(r"[^\x00]+:\w+", name):
            raise KeyProblem("name", f"expected a file and a function, as in net.py:build, but found {name!r}")
        if self.warm_start == "":
            raise ValueError(f"expected a run's id after {RUN_PREFIX!r}. `stoker ls` lists them")
        if self.freeze is True and self.weights == "none":
            raise KeyProblem("freeze", "would keep random weights, since model.weights is none. Remove one of the two")
        return self

    @property
    def warm_start(self) -> str | None:
        """The run that the weights come from, as `ID`, `ID@last` or `ID@STEP`."""
        for value in (self.weights, self.name):
            if isinstance(value, str) and value.startswith(RUN_PREFIX):
                return value.removeprefix(RUN_PREFIX)
        return None

    @property
    def bundle(self) -> str | None:
        """The exported file that gives both the network and its weights."""
        return self.name if self.name and self.name.endswith(BUNDLE_SUFFIX) else None

    @property
    def folder(self) -> str | None:
        """The folder that holds a Transformers model."""
        return self.name if self.name and self.name.startswith("/") and not (self.bundle or ":" in self.name) else None

    @property
    def weight_files(self) -> list[str]:
        """The files to copy at submission, in order. An exported bundle counts as one."""
        if isinstance(self.weights, list):
            return self.weights
        if self.weights and self.weights not in WEIGHT_WORDS and not self.warm_start:
            return [self.weights]
        return [self.bundle] if self.bundle else []

    @property
    def code_reference(self) -> str | None:
        """`net.py:build`, where the user's own function makes the network."""
        is_code = self.name and ":" in self.name and not self.name.startswith(RUN_PREFIX) and not self.bundle
        return self.name if is_code else None
