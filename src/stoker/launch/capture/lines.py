"""What one printed line says: its named numbers, and how far training has come."""

import re
from dataclasses import dataclass, field
from typing import Literal

from stoker.launch.capture.labels import SPLIT_WORDS, is_rate, is_score, label_of
from stoker.runtime.metric_names import SPLITS

_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x08")
_LONGEST = 2000
_OTHER_RANK = re.compile(r"(?:^\W*rank|\[(?:rank|gpu|default))[ :=_]?[1-9]", re.I)
_NOT_NUMBERS = re.compile(
    # A moment, a path and a file's name.
    r"(?<!\d)(?:\d{2,4}(?:[-/]\d\d){1,2}[ T])?\d{1,3}:\d\d:\d\d(?:[.,]\d+)?|\b\d{4}[-/]\d\d[-/]\d\d\b"
    r"|(?<![^\s\"',(\[])(?:[\w:]*[~.]*/[\w.=-]*/[\w./=-]++"
    r"|[\w./=-]+\.(?:pt|pth|ckpt|bin|safetensors|h5|keras|np[yz]|pkl|py|json|csv|txt|png|jpe?g)\b(?::\d+)?)"
)
# Such a line lists settings, or repeats figures of another step.
_ASIDE = re.compile(
    r"\D*?\b(?:namespace|config\w*|args|arguments|hparams|hyperparam\w+|settings|overriding|wandb|stoker|train_runtime"
    r"|best|resum\w+|restor\w+|(?:down)?load(?:ed|ing)|sav(?:ed|ing)|checkpoint|stopping)\b",
    re.I,
)
_TQDM = re.compile(
    r"(?<![\w.])(?:\d+%\|[^|]*\| *)?(?P<count>\d+)(?:/(?P<total>\d+)|/\?|[a-z]+) \[\d+:\d\d[\d:<?]*"
    r"(?:, *[\d.?]+ ?\w*/\w+)?"
)
_KERAS = re.compile(r"^ *(?P<count>\d+)/(?:(?P<total>\d+)(?= (?:━|\[[=>.]|- \d+m?s))|Unknown)")
_WHOLE = r"\d{1,3}(?:,\d{3}){1,4}\b|\d{1,15}"
_COUNTER = re.compile(
    r"(?<![\w/])(?P<aside>(?:per|best|max|total|num|start|warmup|last|every|save|log) )?"
    r"(?:(?:at|after|in|on|for|of) )?(?:train(?:er)?/)?"
    r"(?P<word>epoch|episode|global[_ ]?step|step|iteration|iter|itr|it|update|round|batch)(?P<plural>s)?(?:_idx?)?"
    rf"(?:\((?P<split>\w+)\))?[\"']?[\s:=#]*+(?P<opening>[\[(\"']?) *(?P<count>{_WHOLE})(?P<decimals>\.\d+(?:e-\d+)?)?"
    rf"(?![\w%]|\.\d)(?: *(?:/|of) *(?P<total>{_WHOLE}))?[\])\"']?(?=(?P<joins> *(?:[:=]|is) *(?:[-.\d]++(?!/)|nan))?)",
    re.I,
)
_FRACTION = re.compile(
    rf"(?P<before>[^\W\d][\w@]*+[:=]? *|% *\()?(?<![\w./])(?P<count>{_WHOLE})/ *(?P<total>{_WHOLE})(?![\w/]|\.\d)"
)
_EPOCH_AND_BATCH = re.compile(r"^\[(\d{1,9}), +(\d{1,15})\]")
_NUMBERED = re.compile(r"\b(top|class|layer|task)[ -](?=\d+ ?[a-z])", re.I)
_SAID_SPLIT = re.compile(rf"(?:\b(?:split|phase|mode|stage)[\"']?[:=] ?[\"']?|\s[\[(])({SPLIT_WORDS})\b(?![ _/])", re.I)
_DECIMAL = r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+\b|\d+)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_NUMBER = re.compile(
    rf"(?<![\w@./-])(?P<number>(?>{_DECIMAL})|[-+]?(?:nan|inf(?:inity)?))"
    r"(?:/(?P<of>\d{1,15})(?P<percent> \([\d.]+ ?%\))?)?"
    r"(?: ?%| ?(?P<time>[mµu]?s|secs?|seconds|mins?|minutes|h|hours)(?:/\w+)?\b(?![:=])| ?[KMG]i?B\b)?(?!\w|[.:/-]\w)"
    rf"(?: *\( *(?P<mean>{_DECIMAL})\))?",
    re.I,
)
_EPOCHS = ("epoch", "episode")


@dataclass
class Line:
    # Without colour codes.
    text: str
    values: dict[str, float] = field(default_factory=dict)
    epoch: int | None = None
    # An epoch with decimals, as the Transformers Trainer prints.
    progress: float | None = None
    # Of steps, in the run or in the epoch, and out of how many.
    count: int | None = None
    total: int | None = None
    # The count is called a step or an iteration, so it is likely to be the training's even on a validation's line.
    counts_steps: bool = False
    bar: Literal["tqdm", "keras"] | None = None
    # Named by a word of its own, before any value.
    split: str | None = None

    @property
    def is_evaluation(self) -> bool:
        return self.split in ("val", "test") and not any(name.startswith("train/") for name in self.values)


def read_line(printed: str) -> Line:
    line = Line(text := _CODES.sub("", printed))
    if len(text) > _LONGEST or _OTHER_RANK.search(text):
        return line
    if bar := _TQDM.search(text) or _KERAS.search(text):
        line.bar, line.count, line.total = "tqdm" if bar.re is _TQDM else "keras", *_whole(bar, "count", "total")
        text = f"{text[: bar.start()]} | {text[bar.end() :]}"
    text = _NOT_NUMBERS.sub("|", text)
    if _ASIDE.match(text):
        return Line(line.text)
    _read_values(line, _NUMBERED.sub(r"\1", _take_fractions(line, _take_counters(line, text))))
    return line


def _take_counters(line: Line, text: str) -> str:
    """Notes those such as `epoch 3` and `step 10/200`, and returns the rest of the text."""
    steps: list[re.Match[str]] = []

    def take(found: re.Match[str]) -> str:
        is_epoch = found["word"].lower() in _EPOCHS
        if found["aside"] or (is_epoch and found["plural"]):
            return " | "
        if is_epoch and (found["decimals"] or found["opening"] in ("'", '"')):
            line.progress = float(found["count"].replace(",", "") + (found["decimals"] or ""))
        elif is_epoch and line.epoch is None:
            (line.epoch,) = _whole(found, "count")
        elif not (is_epoch or found["decimals"]):
            steps.append(found)
        # As in `loss at step 10: 0.3`.
        return "" if found["joins"] else f" | {found['split'] or ''} | "

    text = _COUNTER.sub(take, text)
    # Beside an epoch, `steps: 64` is its length.
    if named := [each for each in steps if not each["plural"] or (line.epoch is None and not line.bar)]:
        first = min(named, key=lambda each: (bool(each["plural"]), each["word"].lower() == "batch"))
        line.count, line.total = _whole(first, "count", "total")
        line.counts_steps = first["word"].lower() != "batch"
    elif found := _EPOCH_AND_BATCH.match(text):
        line.epoch, line.count = int(found[1]), int(found[2])
    return text


def _take_fractions(line: Line, text: str) -> str:
    """The same for `[3/10][200/780]`. One that has a name, as in `correct: 98/100`, is a value."""
    bare: list[re.Match[str]] = []

    def take(found: re.Match[str]) -> str:
        if found["before"] and found["before"].strip(":= ").lower() not in SPLITS:
            return found[0]
        bare.append(found)
        return f"{found['before'] or ''} | "

    text = _FRACTION.sub(take, text)
    if line.count is None and bare:
        line.count, line.total = _whole(bare.pop(), "count", "total")
    if line.epoch is None and bare:
        (line.epoch,) = _whole(bare[0], "count")
    return text


def _read_values(line: Line, text: str) -> None:
    said = _SAID_SPLIT.findall(text)
    split = line.split = SPLITS.get(said[0].lower()) if len(said) == 1 else None
    end = 0
    for found in _NUMBER.finditer(text):
        label, end = label_of(text[end : found.start()]), found.end()
        split = label.onward or split
        if not line.values:
            line.split = split
        # In a sentence, most whole numbers count something.
        is_plain = found["time"] is None and (label.has_sign or not found["number"].replace(",", "").isdigit())
        if not label.name or not (is_plain or is_score(label.name) or is_rate(label.name)):
            continue
        # What follows a line's `train loss` and `val loss`, such as a speed, need not belong to either.
        is_loose = split != line.split and not is_score(label.name) and f"{line.split}/{label.name}" not in line.values
        part = None if is_rate(label.name) else label.split or (None if is_loose else split)
        # After `val loss 0.3`, a second `loss` is not the validation's.
        name = f"{part}/{label.name}" if part and f"{part}/{label.name}" not in line.values else label.name
        # A meter's mean so far is what an evaluation comes to.
        value = float(((line.is_evaluation and found["mean"]) or found["number"]).replace(",", ""))
        if not found["of"]:
            line.values.setdefault(name, value)
        elif int(found["of"]) and value.is_integer() and is_score(name):
            line.values.setdefault(name, (100 if found["percent"] else 1) * value / int(found["of"]))
    if not line.values:
        line.split = label_of(text[end:]).onward or split


def _whole(found: re.Match[str], *groups: str) -> list[int | None]:
    return [None if found[group] is None else int(found[group].replace(",", "")[:15]) for group in groups]
