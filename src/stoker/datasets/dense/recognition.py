"""Whether a folder's labels are boxes or masks, and in which format. It lists every file, and reads only a few."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from stoker.datasets.dense import words
from stoker.datasets.dense.formats import FORMATS, coco, labelme
from stoker.datasets.dense.formats.base import Format, LabelFile
from stoker.datasets.dense.inventory import YAML, Inventory, Row
from stoker.datasets.dense.mask_pairs import MASK_PAIRS, find_masks
from stoker.datasets.dense.pairing import find_named, pair
from stoker.datasets.dense.shapes import MALFORMED, Annotation
from stoker.datasets.names import some
from stoker.runtime.errors import StokerError

# What reading a damaged label file raises. XML's error is a SyntaxError.
DAMAGED = (*MALFORMED, SyntaxError, RecursionError, OSError, StokerError)
_SAMPLED_FILES = 40
_MOST_WHOLE_FILES = 500
_SAMPLED_ANNOTATIONS = 5000
_LEAST_COVERAGE = 0.05
_LEAST_IN_A_CLASS = 3
_CASE = re.compile(r"\d|^(tile|site|scene|area|region|part|batch|set|slide|patient|subject)[ _-]", re.IGNORECASE)
_NUMBERED_CLASS = re.compile(r"(class|label|grade|stage|n)?[ _-]?\d+", re.IGNORECASE)
_NAMES = ", ".join(each.NAME for each in FORMATS)


@dataclass
class Reading:
    has_masks: bool
    """Whether the task is the one with masks, and not the one with boxes."""
    format: Format | None = None
    """None where the masks are image files."""
    files: list[Row] = field(default_factory=list)
    """The label files of a format in which each is about many images."""
    notes: list[str] = field(default_factory=list)


@dataclass
class _Finding:
    format: Format
    files: list[Row]
    """All, or for a format with a file for each image, a sample."""
    coverage: float
    is_outlined: bool = False


def pairs_table(format: Format) -> str:
    return f"pairs_{format.SUFFIXES[0][1:]}"


def format_of(file: LabelFile) -> Format | None:
    return next((each for each in FORMATS if file.path.lower().endswith(each.SUFFIXES) and matches(each, file)), None)


def matches(format: Format, file: LabelFile) -> bool:
    try:
        return format.matches(file)
    except DAMAGED:
        # Reading it will say what is wrong.
        return format.NAME == coco.NAME and '"file_name"' in file.head


def recognise(inventory: Inventory, source: str, has_masks: bool | None) -> Reading | None:
    """`has_masks` is what the user asked for, if anything. None if they did not, and the labels are of another kind."""
    masks = 0 if inventory.named else find_masks(inventory, expected=has_masks)
    findings = sorted(_findings(inventory), key=lambda finding: -round(finding.coverage, 1))
    if has_masks is None:
        # A few files among the images may be strays. Those in a folder such as labels/ are not.
        findings = [
            each
            for each in findings
            if each.coverage >= _LEAST_COVERAGE or words.role(inventory.inner(each.files[0].folder)) == "mask"
        ]
        if _are_class_folders(inventory, source, masks, findings):
            return None
        if not (masks or findings or _has_folder_of_labels(inventory)):
            return None
        if masks and findings and not any(finding.is_outlined for finding in findings):
            raise StokerError(
                f"{source} has both masks and boxes ({findings[0].format.NAME}). Say which to learn, with "
                "task=segmentation or task=detection. In `stoker train`, the key is data.task."
            )
    if masks and has_masks is not False:
        return Reading(True)
    if not findings:
        raise _nothing_found(inventory, source, bool(has_masks), masks)
    chosen = next((finding for finding in findings if finding.is_outlined and has_masks), findings[0])
    name = chosen.format.NAME
    reading = Reading(chosen.is_outlined if has_masks is None else has_masks, chosen.format)
    reading.files = [] if chosen.format.PER_IMAGE else chosen.files
    if others := [finding.format.NAME for finding in findings if finding is not chosen]:
        reading.notes.append(f"Read the {name} labels, and not those in {' or '.join(others)} form.")
    if chosen.is_outlined and reading.has_masks:
        reading.notes.append(f"The {name} labels are outlines, and became masks. For boxes, set data.task=detection.")
    return reading


def _findings(inventory: Inventory) -> Iterator[_Finding]:
    images = inventory.count("kind = 'image'")
    is_named = inventory.named and not inventory.named.lower().endswith(YAML)
    paired: dict[str, int] = {}
    for format in FORMATS:
        these = f"kind = 'other' AND suffix IN ({', '.join(map(repr, format.SUFFIXES))})"
        table = pairs_table(format)
        if format.PER_IMAGE and not is_named:
            paired[table] = paired[table] if table in paired else pair(inventory, table, these)
            is_alone = format.NAME == labelme.NAME and not paired[table]
            rows = inventory.sample(
                _SAMPLED_FILES,
                f"{these} AND size > 2 AND {'true' if is_alone else f'id IN (SELECT file FROM {table})'}",
            )
            files = [row for row, file in inventory.label_files(rows) if matches(format, file)]
            coverage = len(files) / max(1, len(rows)) * (1 if is_alone else paired[table] / max(1, images))
        elif not format.PER_IMAGE and images:
            # The largest, since a folder may also have a small file of the same suffix for each image.
            order = f"coalesce(path = ?, true) ORDER BY size DESC LIMIT {_MOST_WHOLE_FILES}"
            rows = list(inventory.rows(f"{these} AND {order}", inventory.named if is_named else None))
            files, coverage = sorted(row for row, file in inventory.label_files(rows) if matches(format, file)), 1.0
        else:
            continue
        if files:
            shapes = [shape for _, each in _glance(inventory, format, files) for shape in each.shapes]
            yield _Finding(format, files, coverage, 2 * sum(shape.is_outline for shape in shapes) > len(shapes))


def _glance(
    inventory: Inventory, format: Format, files: list[Row], *, names: bool = False
) -> Iterator[tuple[Row, Annotation]]:
    for row, file in inventory.label_files(files[:_SAMPLED_FILES]):
        try:
            found = coco.glance(file) if format.NAME == coco.NAME and not names else format.read(file, set())
            yield from ((row, annotation) for annotation in islice(found, _SAMPLED_ANNOTATIONS * (20 if names else 1)))
        except DAMAGED:
            continue


def _are_class_folders(inventory: Inventory, source: str, masks: int, findings: list[_Finding]) -> bool:
    """Whether images lie in class folders, beside which any masks or boxes are extras. If that is unclear, it asks."""
    sizes = inventory.db.execute("SELECT folder, count(*) FROM files WHERE kind = 'image' GROUP BY folder").fetchall()
    classes = {folder: name for folder, _ in sizes if (name := words.class_of(inventory.inner(folder)))}
    images = sum(count for _, count in sizes)
    names = sorted(set(classes.values()))

    def ask(what: str, task: str) -> StokerError:
        return StokerError(
            f"{source} has {what}, and folders that may be classes: {some(names)}. Say what to learn, with "
            f"task={task} or task=classification. In `stoker train`, the key is data.task."
        )

    if inventory.named:
        return False
    if len(names) < 2 or 2 * sum(count for folder, count in sizes if folder in classes) < images:
        names = _folders_above(inventory, sizes) if masks else []
        if len(names) > 1 and not _are_cases(names):
            raise ask("masks", "segmentation")
        return False
    if masks:
        row = next(inventory.rows(f"id IN (SELECT file FROM {MASK_PAIRS})"))
        if inventory.count("kind = 'image' AND folder = ?", row.folder):
            if _are_cases(names):
                raise ask("masks", "segmentation")
            return True
        if all(words.role(inventory.inner(folder)) == "image" for folder in classes):
            return False
        if 3 * masks < images:
            return True
        raise ask("masks", "segmentation")
    if not findings:
        return True
    best, labelled, by_class = findings[0], set(), defaultdict[str | None, set[str]](set)
    for row, annotation in _glance(inventory, best.format, best.files, names=True):
        image = find_named(inventory, row.stem if best.format.PER_IMAGE else annotation.image or "", row.path, None)
        if isinstance(image, Row):
            labelled.add(image.id)
            by_class[classes.get(image.folder)].update(shape.label for shape in annotation.shapes)
    coverage = best.coverage if best.format.PER_IMAGE else len(labelled) / min(images, _SAMPLED_ANNOTATIONS)
    if coverage < 1 / 3:
        return True
    kinds = [labels for labels in by_class.values() if labels]
    if all(len(labels) == 1 for labels in kinds) and len(set().union(*kinds)) == len(kinds) > 1:
        raise ask(f"{best.format.NAME} labels", "segmentation" if best.is_outlined else "detection")
    return False


def _folders_above(inventory: Inventory, sizes: list[tuple[str, int]]) -> list[str]:
    """`normal` of `normal/images/`, where that has enough images for a class."""
    above = (posixpath.dirname(inventory.inner(folder)) for folder, count in sizes if count >= _LEAST_IN_A_CLASS)
    return sorted(set(filter(None, map(words.class_of, above))))


def _are_cases(names: list[str]) -> bool:
    """Names such as `patient_07` and `Tile B` are cases rather than classes."""
    return all(_CASE.search(name) and not _NUMBERED_CLASS.fullmatch(name) for name in names)


def _has_folder_of_labels(inventory: Inventory) -> bool:
    """Whether most images have a file in a folder such as labels/, though in a form that is unknown here."""
    if inventory.named:
        return False
    named = "kind = 'other' AND stem IN (SELECT stem FROM files WHERE kind = 'image')"
    rows = inventory.sample(_SAMPLED_FILES, named)
    has_tables = inventory.count("suffix IN ('.csv', '.tsv', '.xlsx')")
    is_most = 2 * inventory.count(named) > inventory.count("kind = 'image'")
    return is_most and not has_tables and all(words.role(inventory.inner(row.folder)) == "mask" for row in rows)


def _nothing_found(inventory: Inventory, source: str, has_masks: bool, masks: int) -> StokerError:
    if not inventory.count("kind = 'image'"):
        return StokerError(f"{source} holds no images. Give the folder that holds both the images and their labels.")
    if has_masks:
        return StokerError(
            f"{source} has no masks or outlines for its images. Give each image a mask of the same name in a folder "
            "such as masks/, or beside it as NAME_mask.png, or give polygons in COCO, YOLO, LabelMe, CVAT or Label "
            "Studio form."
        )
    hint = " It has masks: for those, set task=segmentation." if masks else ""
    return StokerError(
        f"{source} has no boxes for its images in a form that Stoker reads: {_NAMES}. A file for each image must have "
        f"that image's name, and YOLO's coordinates run from 0 to 1.{hint}"
    )
