import unicodedata

import pytest

from stoker.datasets.families import survey
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.datasets.samples import content_of, fill, noted, splits_of, write

LABELS = {"my cats": 0, "écureuil": 1}


@pytest.fixture
def paths(source):
    return sorted(fill(source, dict.fromkeys(LABELS, 10)))


def write_list(file, paths, row="{path} {label}", head="", end="\n"):
    rows = []
    for index, path in enumerate(paths):
        label = path.split("/")[0]
        spellings = {"windows": path.replace("/", "\\"), "mac": unicodedata.normalize("NFD", path)}
        rows.append(row.format(path=path, label=label, number=LABELS[label], index=index, **spellings))
    return write(file, (head + "".join(row + end for row in rows)).encode())


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"head": "\ufeff", "end": "\r\n"},
        {"end": "\r"},
        {"row": "{windows}\t{label}"},
        {"row": '  "./{mac}"   {label}  ', "end": "\n\n"},
        {"row": "{path},{label}"},
        {"row": "{label};{path};", "head": "Pets, spring 2024\n;;\nClass;File name;\n", "end": "\r\n;;\r\n"},
        {"row": '"{path}", "{label}"', "head": "# made from a/1.png\nfoto,tier\n"},
        {"row": '{index},{path},"seen,\nonce",{label}', "head": ",image_path,remark,Label\n"},
    ],
)
def test_every_form_gives_what_the_folder_gives(source, paths, imported, form):
    dataset = imported(write_list(source / "list.csv", paths, **form))
    folder = imported(source)
    assert dataset.classes == folder.classes
    assert content_of(dataset) == content_of(folder)


@pytest.mark.parametrize("labels", ["my cats\nécureuil\n", "\ufeffmy cats\r\n\r\nécureuil", "1 écureuil\n0 my cats\n"])
def test_a_labels_file_names_numbered_classes(source, paths, imported, labels):
    listed = write_list(source / "list.txt", paths, "{path} {number}")
    assert imported(listed).classes == ["0", "1"]
    before = survey(DataSpec(path=str(listed)))
    write(source / "labels.txt", labels.encode())
    assert survey(DataSpec(path=str(listed))).id != before.id
    assert content_of(imported(listed)) == content_of(imported(source))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("cat\n", "list.txt, line 11: the label '1' is not in"),
        ("Animal\ncat\nsquirrel\n", "If its first line, 'Animal', is a heading"),
        ("cat\ncat\n", "names.txt, line 2: 'cat' is on line 1 too"),
        ("", "names.txt is empty"),
    ],
)
def test_a_labels_file_that_does_not_fit_is_refused(source, paths, refusal, labels, message):
    listed = write_list(source / "list.txt", paths, "{path} {number}")
    assert message in refusal(listed, labels=str(write(source / "names.txt", labels.encode())))


@pytest.mark.parametrize(
    ("row", "line", "message"),
    [
        ("{path} {label}", b"my cats/0.png", "has no class"),
        ("{path} {label}", b"and so on", "expected an image's path"),
        ("{path} {label}", b"my cats/0.png 0 1 1", "expected one class"),
        ("{path} {label}", b"my cats/0.png caf\xe9", "not UTF-8"),
        ("{path} {label}", b"x" * 10_000_001, "longer than the limit"),
        ("{path},{label}", b"my cats/0.png,#N/A", "has no class"),
        ("{path},{label}", b'my cats/0.png,"my\ncats"', "a line break"),
        ("{path},{label}", b"my cats/0.png,cat,dog", "found 3 cells"),
        ("{path},{label}", b'"my cats/0.png,cat\nmore', "not closed"),
        ("{path},{label},train", b"my cats/0.png,cat,later", "expected the split train, val or test"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_named(source, paths, row, line, message):
    listed = write_list(source / "list.txt", paths, row)
    write(listed, listed.read_bytes() + line)
    with pytest.raises(StokerError, match=f"list.txt, line 21: .*{message}"):
        survey(DataSpec(path=str(listed)))


def test_slips_of_the_keyboard_make_no_new_class(source, paths, imported):
    labels = ["my cats", "my\xa0cats", "my  cats", "1", "1.0", "\uff11"]
    rows = "".join(f"{path},{label}\n" for path, label in zip(paths, labels, strict=False))
    assert imported(write(source / "list.csv", rows.encode())).classes == ["1", "my cats"]


def test_guesses_about_the_top_of_a_list_are_told(source, paths, imported):
    assert noted(imported(write_list(source / "list.txt", paths, head="a.jgp cat\n")), "'a.jgp cat' for a title")
    listed = write_list(source / "list.csv", paths, "{path},{label}", head="photo,animal\n")
    assert imported(listed).notes == [f"Took the labels from the column 'animal' of {listed}."]


def test_a_file_that_lists_no_images_is_refused(source, refusal):
    assert "is empty" in refusal(write(source / "list.txt", b"\n"))
    assert "line 2: no image is named" in refusal(write(source / "list.csv", b"id,label\n17,cat\n"))


def test_a_few_missing_files_are_skipped_but_wrong_paths_are_refused(source, tmp_path, paths, imported, refusal):
    listed = write_list(tmp_path / "elsewhere" / "list.txt", paths)
    assert "line 1: 'my cats/0.png' is not found" in refusal(listed)
    (source / paths[2]).unlink()
    assert imported(listed, root=str(source)).skipped == [
        {"path": paths[2], "reason": "no such file (list.txt, line 3)"}
    ]


def test_absolute_paths_are_shown_from_the_list(source, paths, imported):
    assert sorted(splits_of(imported(write_list(source / "list.txt", paths, f"{source}/{{path}} {{label}}")))) == paths


def test_splits_from_further_lists_or_a_column(source, paths, imported):
    train, val = paths[:5] + paths[10:15], paths[5:10] + paths[15:]
    expected = dict.fromkeys(train, "train") | dict.fromkeys(val, "val")
    first, second = write_list(source / "train.txt", train), write_list(source / "val.txt", val)
    assert splits_of(imported(first, val_list=str(second))) == expected
    assert noted(imported(first), "give it as val_list")
    rows = "".join(f"{split.title()},{path},{path[0]}\n" for path, split in expected.items())
    assert splits_of(imported(write(source / "all.csv", f"Split,path,label\n{rows}".encode()))) == expected


def test_label_and_group_columns(source, paths, imported, refusal):
    rows = "".join(f"{path},{path[0]},p{path[-5]},{index % 2}\n" for index, path in enumerate(paths))
    listed = write(source / "list.csv", f"file,diagnosis,patient,ward\n{rows}".encode())
    assert "label_column=NAME" in refusal(listed)
    assert "Did you mean 'diagnosis'?" in refusal(listed, label_column="diagnoses")
    dataset = imported(listed, label_column="diagnosis", group="patient", val=0.3, test=0.3)
    assert dataset.classes == ["m", "é"]
    assert len({(path[-5], split) for path, split in splits_of(dataset).items()}) == 10
