"""Put on the PYTHONPATH of a run. Its modules run in any Python from 3.7 up, with only the standard library."""

import os
from collections.abc import Mapping

SITE = os.path.dirname(__file__)


def with_site(variables: "Mapping[str, str]") -> "dict[str, str]":
    """What to add to `variables` so that each Python starts these modules."""
    entries = [SITE, *variables.get("PYTHONPATH", "").split(os.pathsep)]
    return {"PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, entries)))}
