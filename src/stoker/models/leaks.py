"""What an evaluation says when some of its inputs are not new to the model."""

from collections.abc import Mapping
from typing import Any

# Numbers of an evaluation that were chosen, not measured.
_SETTINGS = ("temperature", "threshold")


def with_leaks(evaluation: Mapping[str, Any], leaked: int, rest: Mapping[str, Any] | None, noun: str) -> dict[str, Any]:
    """Add the warning, the number `leaked`, and the figures `without_leaks`.

    Args:
        evaluation: Of all inputs.
        leaked: How many have a copy, a near-duplicate or their group among those that the model learnt from.
        rest: The evaluation of the others, if there are any.
        noun: What one input is called.
    """
    if not leaked:
        return {**evaluation, "leaked": 0, "without_leaks": None}
    warning = (
        f"There is a leak: {leaked:,} of the {evaluation['images']:,} {noun}s {'has' if leaked == 1 else 'have'} a "
        f"copy, a near-duplicate or others of the same group among the {noun}s that the model learnt from, "
        "so the score is likely too good."
    )
    blocks, figures = list(evaluation["blocks"]), None
    if rest:
        figures = figures_of(rest)
        place, shown = next((at, each) for at, each in enumerate(rest["blocks"]) if each["kind"] == "figures")
        first = shown["figures"][0]
        warning += f" Without them, on {rest['images']:,}: {first['label']} {first['value']}."
        table = {"kind": "table", "title": "Without the leak", "about": f"On the other {rest['images']:,} {noun}s."}
        rows = [[figure["label"], figure["value"]] for figure in shown["figures"]]
        blocks.insert(place + 1, {**table, "columns": ["figure", "value"], "rows": rows})
    else:
        warning += " None is left for a fair score."
    warnings = [warning, *evaluation["warnings"]]
    return {**evaluation, "warnings": warnings, "blocks": blocks, "leaked": leaked, "without_leaks": figures}


def figures_of(evaluation: Mapping[str, Any]) -> dict[str, float]:
    """The number of `images`, and each figure that is one number."""
    numbers = {name: value for name, value in evaluation.items() if isinstance(value, float) or name == "images"}
    return {name: value for name, value in numbers.items() if name not in _SETTINGS}
