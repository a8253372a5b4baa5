"""The name that the words before a printed number give it."""

import re
from functools import lru_cache
from typing import NamedTuple

from stoker.runtime.metric_names import SPLITS

SPLIT_WORDS = "|".join(SPLITS)
_WORD = r"[^\W\d][\w@/.-]*+(?:\([\w()]*\))?"
_LABEL = re.compile(
    rf"(?<![\w@/.-])(?P<words>{_WORD}(?: {_WORD})*)[\"'\]]?(?: (?P<aside>\([^()]*\)))?"
    r"(?:\s*(?P<sign>[:=])\s*|\s+(?:- )?)(?:[\"'\[]|(?:[\w.]*(?:tensor|array)|\w+\.float\d+)\()*$"
)
_SPLIT_WITHIN = re.compile(rf"(?<![^\W_])({SPLIT_WORDS})(?![^\W_])")
_FREE_SPLIT = re.compile(rf"(?<![\w/.-])({SPLIT_WORDS})(?![\w/-]|\.\w)")
_SCORE = re.compile(
    r"(\w*loss|acc(uracy)?|top\d|prec(ision)?|recall|f1|auc|auroc|m?ap|m?iou|dice|err(or)?|cost|r?mse|mae|r2"
    r"|ppl|perplexity|bp[bcd]|nll|kld?|elbo|bleu|rouge\w*|[wc]er|psnr|ssim|fid|reward|return|score|correct)\d*"
)
_FILLERS = {
    *("a", "an", "the", "of", "on", "in", "for", "at", "to", "from", "by", "with", "and", "is", "was", "one", "this"),
    *("set", "data", "dataset", "results", "result", "summary", "current", "done", "finished", "completed", "complete"),
    *("info", "debug", "warning", "end", "batch"),
}
_MEANS = {"avg", "average", "mean"}
_SETTINGS = {"weight", "scale", "coef", "lambda", "factor", "threshold"}
# Numbers that change but say nothing of the model, unless they name a loss, as in `size_loss`.
_NO_METRICS = {
    *("time", "eta", "elapsed", "remaining", "left", "runtime", "duration", "took", "seconds", "date", "timestamp"),
    *("version", "seed", "pid", "port", "rank", "cuda", "device", "gpu", "workers", "id", "idx", "index", "line"),
    *("params", "parameters", "flos", "size", "batchsize", "fold", "patience", "counter", "progress", "num", "file"),
    *("downloaded", "processed"),
}
# Such a number has been printed before.
_REPEATS = {
    *("best", "record", "previous", "saved", "saving", "loaded", "loading", "checkpoint"),
    *("improved", "improve", "decreased", "increased", "reached"),
}
_MOST_WORDS = 3


class Label(NamedTuple):
    # Without its split. Empty if the number is no metric.
    name: str
    # Its own, as in `val_loss`.
    split: str | None
    # One that stands as a word, as in `val loss`, holds for the rest of the line.
    onward: str | None
    has_sign: bool


@lru_cache(maxsize=4096)
def label_of(before: str) -> Label:
    """`before` is the text since the line's last number."""
    before = before.lower()
    onward = SPLITS[free[-1]] if (free := _FREE_SPLIT.findall(before)) else None
    if not (found := _LABEL.search(before[-100:])):
        return Label("", None, onward, False)
    phrase = f"{found['words']} {(found['aside'] or '').strip('(%)')}"
    own = _SPLIT_WITHIN.search(phrase)
    split = own and SPLITS[own[1]]
    spoken = [word.strip("_/.-") for word in _SPLIT_WITHIN.sub(" ", phrase).replace("( )", "").split()]
    # Every figure of an evaluation is a mean.
    idle = _FILLERS | _MEANS if (split or onward) in ("val", "test") else _FILLERS
    words = [word for word in spoken if word and word not in idle]
    last = phrase.split()[-1]
    is_prose = last in _FILLERS - {"is", "was"} or last.endswith("ing")
    is_sentence = len(words) > _MOST_WORDS or (is_prose and not found["sign"] and last not in SPLITS)
    parts = _parts(phrase)
    is_other = _REPEATS.intersection(parts) or (_NO_METRICS.intersection(parts) and parts[-1] != "loss")
    name = "" if is_sentence or is_other else "_".join(words)
    return Label(name, split, onward, bool(found["sign"]))


@lru_cache(maxsize=4096)
def is_score(name: str) -> bool:
    """Whether the name alone shows that this is a measure of a model."""
    parts = _parts(name.lower())
    return _SETTINGS.isdisjoint(parts) and any(map(_SCORE.fullmatch, parts))


def is_rate(name: str) -> bool:
    return name in ("lr", "learning_rate")


def _parts(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)
