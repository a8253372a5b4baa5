import numpy as np
import pytest
from PIL import Image

from stoker.datasets.families import survey
from stoker.models.head import Head
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from stoker.tasks.regression import answers

ROWS = 240
MEASURED = [round(-3 + number * 17.25, 2) for number in range(ROWS)]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for number in range(ROWS):
        Image.new("L", (6, 4), number).save(folder / f"{number}.png")
    return folder


@pytest.fixture
def table(images):
    def write(header, cells, delimiter=","):
        rows = [delimiter.join([f"{number}.png", str(cell)]) for number, cell in enumerate(cells)]
        (images / "table.csv").write_text("\n".join([header, *rows]))
        return images / "table.csv"

    return write


def task_of(path, **options):
    try:
        return survey(DataSpec.parse({"path": str(path), **options})).task
    except StokerError as error:
        assert "task=regression" in str(error)
        return "asks"


def values_of(dataset):
    splits = map(dataset.split, ("train", "val", "test"))
    found = {path: list(row) for split in splits for path, row in zip(split.paths, split.labels, strict=True)}
    return [found[f"{number}.png"] for number in range(len(found))]


@pytest.mark.parametrize(
    ("header", "cell", "task"),
    [
        ("path,weight", MEASURED.__getitem__, "regression"),
        ("path,label", MEASURED.__getitem__, "regression"),
        ("", MEASURED.__getitem__, "regression"),
        ("path,price", lambda number: 90_000 + number * 731, "regression"),
        ("path,x,y", lambda number: f"{number / 7},{-number / 3}", "regression"),
        ("path,age", lambda number: number * 7 % 101, "asks"),
        ("path,label", lambda number: number * 7 % 101, "asks"),
        ("path,dose", lambda number: number % 4 / 2, "asks"),
        ("path,patient_id,weight", lambda number: f"{number},{number / 7}", "regression"),
        ("path,cat,dog", lambda number: ("0,1", "1,0")[number % 2], "classification"),
        ("path,age", lambda number: number % 60 if number % 20 else "NA", "asks"),
        ("path,sample_no,weight", lambda number: f"{90_000 + number * 731},{number / 7}", "asks"),
        ("path,id,weight", lambda number: f"{number},{number / 7}", "regression"),
        ("path,class", lambda number: 1000 + number % 70, "classification"),
        ("path,category", lambda number: f"{number % 4}.{number % 7}", "classification"),
        ("path,label", lambda number: f"{number % 43:05}", "classification"),
        ("path,label", lambda number: number % 60 or "other", "classification"),
        ("path,target", lambda number: number % 20, "classification"),
        ("path,grade", lambda number: number % 5, "classification"),
        ("path,label", lambda number: f"{number % 3}.0", "classification"),
        ("path,label", lambda number: number % 60, "classification"),
        ("path,speciesId", lambda number: 4000 + number % 20, "classification"),
        ("", lambda number: number * 7 % 101, "classification"),
        ("path,dose", lambda number: f"{number % 4 / 2} mg", "classification"),
    ],
)
def test_the_task_is_recognised_or_asked_for(table, header, cell, task):
    assert task_of(table(header, map(cell, range(ROWS)))) == task


def test_naming_the_recognised_task_makes_no_new_version_and_another_does(table):
    path = str(table("path,grade", (number % 5 for number in range(ROWS))))
    plain, same, other = (survey(DataSpec(path=path, task=task)).id for task in (None, "classification", "regression"))
    assert plain == same != other


@pytest.mark.parametrize(
    ("spell", "delimiter"),
    [
        (str, ","),
        (lambda value: f"{value:.3f}", ";"),
        (lambda value: f"{value:.6E}", "\t"),
        (lambda value: f'"{value:,.2f}"', ","),
        (lambda value: f"{value:.3f}".replace(".", ","), ";"),
        (lambda value: f"{value:_.2f}".replace(".", ",").replace("_", "."), ";"),
        (lambda value: f"{value:_.2f} kg".replace("_", "\N{NO-BREAK SPACE}").replace("-", "\N{MINUS SIGN}"), ","),
    ],
)
def test_numbers_are_read_as_people_write_them(table, imported, spell, delimiter):
    dataset = imported(table(f"path{delimiter}weight", map(spell, MEASURED), delimiter))
    assert (dataset.target.names, dataset.preparation.resize) == (["weight"], "pad")
    assert values_of(dataset) == [[value] for value in MEASURED]
    assert dataset.sizes == {"train": 192, "val": 24, "test": 24}
    assert dataset.target.spreads[0].mean == pytest.approx(dataset.split("train").labels.mean())


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ("n.d.", "line 7: expected a number for 'weight', but found 'n.d.'"),
        ("<0.1", "line 7: expected a number"),
        ("12.5 g", "line 7: expected a number"),
        ("1e999", "line 7: expected a number"),
        ("", "line 7: this image has no class or value"),
    ],
)
def test_a_cell_that_is_no_number_is_named(table, refusal, odd, message):
    assert message in refusal(table("path,weight", [*MEASURED[:5], odd, *MEASURED[6:]]))


@pytest.mark.parametrize(
    ("header", "cell", "message"),
    [
        ("path;length", lambda number: f"{number / 4} {'cm' if number % 3 else 'mm'}", "expected a number in cm"),
        ("path;length", lambda number: f"{number / 4} ± 0.1", "line 2: expected a number"),
        ("path;price", lambda number: f"{number * 50:,}".replace(",", "."), "line 23: the point in '1.050' may mark"),
        ("", lambda number: f"-{number}.5 2e-3", "found the numbers"),
    ],
)
def test_measurements_that_cannot_be_read_are_not_taken_for_something_else(table, refusal, header, cell, message):
    assert message in refusal(table(header, map(cell, range(ROWS)), ";"))


def test_a_row_of_units_is_not_the_header(table, imported):
    dataset = imported(table("photo,x,y\n,mm,px", (f"{value},{-value}" for value in MEASURED)))
    assert dataset.target.names == ["x", "y"]


def test_what_cannot_be_learnt_or_told_is_refused(table, refusal):
    assert "'3,020' may mark" in refusal(table("path,weight", ["2.537", "1.125", '"3,020"']), task="regression")
    assert "may mark thousands or a fraction" in refusal(
        table("path,weight", (f'"{1 + number},250"' for number in range(ROWS))), task="regression"
    )
    assert "'b' is 2 for every training image" in refusal(
        table("path,a,b", (f"{value},2" for value in MEASURED)), task="regression"
    )
    assert "min_per_class: has no effect" in refusal(table("path,weight", MEASURED), min_per_class=2)


@pytest.mark.parametrize("named", [["c", "b"], "[c,b]", "c, b", '["c", "b"]'])
def test_columns_are_chosen_by_name_beside_a_split_and_a_group(table, imported, named):
    cells = (f"{number % 7},note,{value},p{number // 6},{number}" for number, value in enumerate(MEASURED))
    dataset = imported(table("path,a,text,b,group,c", cells), label_column=named, task="regression")
    assert values_of(dataset) == [[number, value] for number, value in enumerate(MEASURED)]
    groups = [{int(path[:-4]) // 6 for path in dataset.split(name).paths} for name in ("train", "val", "test")]
    assert all(groups) and sum(map(len, groups)) == ROWS // 6


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_extreme_units_have_a_spread_and_no_onnx_file(table, imported, unit):
    dataset = imported(table("path,flux", (value * unit for value in MEASURED)))
    assert dataset.target.spreads[0].std / unit == pytest.approx((dataset.split("train").labels / unit).std())
    with pytest.raises(StokerError, match="float32 of an ONNX file cannot hold"):
        Head.of(dataset.target).finish()


def test_a_column_named_error_is_told_from_the_error_of_a_prediction():
    assert answers.in_full({"values": {"error": 1.5, "x": 2}}) == [("value(error)", 1.5), ("x", 2)]


def test_a_code_for_a_missing_value_is_pointed_out(table, imported):
    notes = imported(table("path,weight", [-999_999] * 9 + MEASURED[9:])).notes
    assert any("reaches -999999" in note for note in notes)


def test_an_outlier_among_the_test_images_is_pointed_out_too(table, imported):
    cells = ["-999999,test", *(f"{value},train" for value in MEASURED[1:])]
    assert any("reaches -999999" in note for note in imported(table("path,weight,split", cells)).notes)


def test_folders_named_by_number_are_classes_unless_told(source, imported):
    for number in range(30):
        (source / f"{number // 3}.5").mkdir(exist_ok=True)
        Image.new("L", (4, 4), number).save(source / f"{number // 3}.5" / f"{number}.png")
    assert imported(source).target.task == "classification"
    labels = imported(source, task="regression", val=0, test=0).split("train").labels
    assert np.unique(labels).tolist() == [number + 0.5 for number in range(10)]
