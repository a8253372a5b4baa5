"""The networks that the form suggests for a family of datasets, and whether a name is one at all."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from stoker.runtime.errors import did_you_mean
from stoker.spec.base import SpecError
from stoker.spec.model import BUILT_IN_NETWORKS, BUNDLE_SUFFIX

_TIMM = "Pretrained, or type any timm name"
_BACKBONES = ["resnet18", "resnet50", "efficientnet_b0", "convnext_tiny"]
_SUGGESTED = {
    "vision": {"Standard": ["auto", *BUILT_IN_NETWORKS], _TIMM: [*_BACKBONES, "vit_small_patch16_224"]},
    "dense": {"Standard": ["auto"], _TIMM: _BACKBONES},
}
_FROM_THE_HUB = {"Type any name on the Hugging Face hub, or a folder": ["auto"]}


def suggested(family: str) -> dict[str, list[str]]:
    """In groups, by their headings."""
    return _SUGGESTED.get(family, _FROM_THE_HUB)


def require_known(name: str, family: str) -> None:
    """Files, runs and the hub's names are left for the submission and the run to find."""
    if family not in _SUGGESTED or ":" in name or name.endswith(BUNDLE_SUFFIX):
        return
    standard = _SUGGESTED[family]["Standard"]
    if name not in standard and name.partition(".")[0] not in timm_names():
        hint = did_you_mean(name.lower(), [*standard, *sorted(timm_names())])
        raise SpecError.at(
            "model.name",
            f"there is no network named {name!r:.80} for this dataset.{hint} "
            f"Use {', '.join(standard)}, a timm name, net.py:build or run:ID.",
        )


@cache
def timm_names() -> frozenset[str]:
    """From timm's source, since importing it would load torch."""
    package = find_spec("timm")
    assert package and package.origin
    source = "".join(file.read_text("utf-8") for file in Path(package.origin).parent.glob("models/**/*.py"))
    renamed = "".join(re.findall(r"\nregister_model_deprecations\(([^)]*)", source))
    return frozenset([*re.findall(r"\n@register_model.*\ndef (\w+)", source), *re.findall(r"(\w+)['\"] *:", renamed)])
