"""Plain sentences on how far a result can be trusted. Every task and every kind of input shares them."""

from collections.abc import Mapping, Sequence
from typing import Any

from stoker.runtime.checkpoints import Checkpoint
from stoker.runtime.files import write_json
from stoker.runtime.folders import RunFolder
from stoker.runtime.folds import Fold
from stoker.runtime.run import Run

# With fewer, the 95% interval of a score is commonly 20 points wide.
_TOO_FEW = 50
_FEW = 200
_MOST_NAMED = 5


def with_verdict(evaluation: Mapping[str, Any], noun: str = "image", fold: Fold | None = None) -> dict[str, Any]:
    """Complete an evaluation with the warnings that hold for any task, and with the `verdict`.

    Args:
        evaluation: Its `split`, the number of `images`, its `blocks`, whose first figure is the headline, and any
            `warnings` of the task's own.
        noun: What one input is called.
        fold: Which of a cross-validation's it is, if any.
    """
    split, count = evaluation["split"], evaluation["images"]
    inputs = f"{count:,} {split} {noun}{'s' * (count != 1)}".replace(" all ", " ")
    warnings, advice = list(evaluation.get("warnings", ())), f"data.folds=5 tests on every {noun} in turn."
    if fold:
        advice = f"the mean of all {fold.total} folds is in `stoker show SWEEP`."
    if split in ("all", "train"):
        warnings.append(f"Any of these {noun}s that the model was trained on make it look better than it is.")
    if count < _TOO_FEW and split != "train" and not fold:
        warnings.append(f"There are too few {noun}s to trust the score: only {inputs}. Add more; {advice}")
    figure = next(block["figures"][0] for block in evaluation["blocks"] if block["kind"] == "figures")
    note = f" ({figure['note']})" if figure["note"] else ""
    verdict = f"{figure['label']} is {figure['value']} on {inputs}{note}."
    if split == "val":
        verdict += " They also chose the checkpoint, so new ones may score lower."
    if (fold or _TOO_FEW <= count < _FEW) and split in ("val", "test"):
        verdict += f" For a tighter estimate, {advice}"
    return {**evaluation, "verdict": verdict, "warnings": warnings}


def no_better_than_chance(why: str) -> str:
    """`why` is a clause that sets the score beside the baseline."""
    return f"The model may be no better than chance: {why}. Check the labels, or train on more data or for longer."


def never_predicted(names: Sequence[str]) -> list[str]:
    """The warning about classes that occur but are never the answer, if there are any."""
    named = ", ".join(f"'{name}'" for name in names[:_MOST_NAMED])
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    subject = f"The class {named} is" if len(names) == 1 else f"The classes {named}{more} are"
    return [f"{subject} never predicted. More examples may help."] if names else []


def with_unsearched(evaluation: Mapping[str, Any], folder: RunFolder) -> dict[str, Any]:
    """Say so if data that the run's first weights learnt from was gone, and could not be searched for leaks."""
    if not (warnings := folder.read_splits().get("warnings")):
        return dict(evaluation)
    known = [each for each in evaluation["warnings"] if each not in warnings]
    return {**evaluation, "warnings": [*known, *warnings], "leaked": evaluation.get("leaked") or None}


def tested_checkpoint(run: Run) -> Checkpoint:
    """That whose weights the loop ends with: the best, or the last if that is damaged."""
    best = run.checkpoints.select("best")
    return run.checkpoints.select("last") if best.damage() else best


def keep(folder: RunFolder, checkpoint: Checkpoint, evaluation: Mapping[str, Any]) -> None:
    """Store what `stoker evaluate` would make of the run's own dataset, which the server then gives at once."""
    folder.review.mkdir(exist_ok=True)
    whole = {"step": checkpoint.mark.step, "dataset": folder.learnt_from, **with_unsearched(evaluation, folder)}
    write_json(folder.final_evaluation, {"checkpoint": checkpoint.path.name, "evaluation": whole})


def announce_untested(run: Run, noun: str) -> None:
    cure = (
        f"Add {noun}s that its first weights have not learnt from"
        if run.attempt.run.read_splits().get("moved")
        else "Set data.test"
    )
    alone = f"No {noun}s were held out, so nothing shows how good the model is. {cure}."
    announce(run, {"verdict": "The model is untested.", "warnings": [alone]})


def announce(run: Run, evaluation: Mapping[str, Any]) -> None:
    """Record what `with_verdict` made of a finished run's test, for the end of `stoker train` and the web UI."""
    warnings = with_unsearched(evaluation, run.attempt.run)["warnings"]
    run.event("verdict", verdict=evaluation["verdict"], warnings=warnings)
