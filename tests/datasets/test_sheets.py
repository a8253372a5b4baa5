import csv
import io
import json

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from stoker.datasets.sources.sheets import Sheet
from stoker.runtime.errors import StokerError
from tests.datasets.samples import write

HEADER = ["text", "label"]
ROWS = [[f'Größe {n}; "so", they said', "Löwenzahn|Rose" if n % 2 else "7"] for n in range(12)] + [["two\nlines", ""]]


def delimited(rows, delimiter=",", encoding="utf-8"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue().encode(encoding)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    path.parent.mkdir(parents=True, exist_ok=True)
    book.save(path)
    return path


def read(path, **options):
    sheet = Sheet(str(path), **options)
    return sheet.header, [cells for _, cells in sheet.rows()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("titles", [[], [["Survey of 2024"], [], ["", ""]]])
def test_text_is_read_however_it_was_saved(tmp_path, encoding, delimiter, titles):
    path = write(tmp_path / "table.csv", delimited([*titles, HEADER, *ROWS], delimiter, encoding))
    assert read(path) == read(path, headings=["Text"]) == (HEADER, ROWS)


def test_other_formats_give_the_same_rows(tmp_path):
    objects = [{"text": text, "label": label or None} for text, label in ROWS]
    parquet.write_table(pyarrow.Table.from_pylist(objects), tmp_path / "a.parquet")
    write(tmp_path / "a.jsonl", "\r\n\r\n".join(map(json.dumps, objects)).encode("utf-8-sig"))
    write(tmp_path / "a.json", json.dumps(objects, indent=1).encode())
    numbered = [[text, int(label) if label.isdecimal() else label] for text, label in ROWS]
    workbook(tmp_path / "a.xlsx", About=[["Made in May"]], Data=[["Survey"], [], HEADER, *numbered])
    for path in tmp_path.iterdir():
        assert read(path) == (HEADER, ROWS), path


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", Data=[HEADER, ["a", "x"], ["b"], ["c", "y"]]))
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx")[1] == [["a", "x"], ["b", "x"], ["c", "y"]]


def test_rows_know_their_lines_and_json_keeps_its_types(tmp_path):
    sheet = Sheet(str(write(tmp_path / "a.csv", b'a,b\n\n"x\ny",1\nz\n')))
    assert list(sheet.rows()) == [(3, ["x\ny", "1"]), (5, ["z", ""])]
    sheet = Sheet(str(write(tmp_path / "a.jsonl", b'{"a": ["x"]}\n\n{"b": true}\n')))
    assert list(sheet.rows()) == [(1, ['["x"]', ""]), (3, ["", "true"])]
    assert list(sheet.objects()) == [(1, {"a": ["x"]}), (3, {"b": True})]


def test_quotation_marks_between_tabs_and_commas_in_one_column_are_text(tmp_path):
    assert read(write(tmp_path / "a.tsv", b'a\tb\n"No" he said\t1\n"open\t2\n'))[1] == [
        ['"No" he said', "1"],
        ['"open', "2"],
    ]
    assert read(write(tmp_path / "a.csv", b"text\nso, so\nwell, no\n"), headings=["text"])[1] == [
        ["so, so"],
        ["well, no"],
    ]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "niño araña"),
        ("cp1252", "blåbær cœur"),
        ("cp1252", "5µm 10°C"),
        ("cp1251", "кошка собака"),
        ("cp1250", "kočka kuře"),
        ("cp1250", "żółw jeż"),
        ("cp1250", "szőlő körte"),
        ("cp1253", "γάτα σκύλος"),
        ("cp1254", "kuş köpek"),
        ("cp1255", "חתול כלב"),
        ("mac_roman", "café thé"),
        ("mac_roman", "niño araña"),
        ("gbk", "猫 狗"),
        ("gbk", "雏菊 玫瑰"),
        ("cp932", "ねこ 犬"),
        ("cp949", "고양이 강아지"),
    ],
)
def test_an_encoding_is_right_or_asked_for(tmp_path, encoding, words):
    rows = [[f"{n}.jpg", words.split()[n % 2]] for n in range(40)]
    path = write(tmp_path / "a.csv", delimited([HEADER, *rows], encoding=encoding))
    assert read(path, encoding=encoding)[1] == rows
    try:
        assert read(path)[1] == rows
    except StokerError as error:
        assert f"gives '{words.split()[0].lstrip('5')}'" in str(error)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"a,b\n1,2\n1,2\n1,2,3\n", "line 4: found 3 cells"),
        ("a.csv", b'a,b\n1,2\n1,2\n"1,2\n', "line 4: a quoted cell is not closed"),
        ("a.csv", "a,b\nä,ö\nü,".encode() + b"\xe9\n", "line 3: this is not UTF-8"),
        ("a.jsonl", b'{"a": 1}\n{"a": \n', "line 2: this is not JSON"),
        ("a.jsonl", b'{"a": 1}\n[1]\n', "line 2: expected an object"),
        ("a.xlsx", b"a,b\n", "cannot be read as a spreadsheet"),
        ("a.parquet", b"a,b\n", "cannot be read as Parquet"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    with pytest.raises(StokerError, match=message):
        read(write(tmp_path / name, content))


@pytest.mark.parametrize(
    "table",
    [
        [['"open', "x", "1"], ["plain", "y", "2"], ['shut"', "z", "3"]],
        [["x", '"open', "1"], ['shut"', "y", "2"]],
        [['"open', 'shut"', "1"], ["x", "y", "2"]],
    ],
)
def test_two_stray_quotation_marks_between_tabs_swallow_nothing(tmp_path, table):
    content = "".join("\t".join(row) + "\n" for row in [["a", "b", "c"], *table])
    assert read(write(tmp_path / "a.tsv", content.encode()))[1] == table


def test_cells_that_a_spreadsheet_quoted_between_tabs_stay_whole(tmp_path):
    content = b'a\tb\n"one\ntwo"\t1\n2\t"one\ntwo"\n"one\ttwo"\t3\n"a ""b"""\t4\n'
    expected = [["one\ntwo", "1"], ["2", "one\ntwo"], ["one\ttwo", "3"], ['a "b"', "4"]]
    assert read(write(tmp_path / "a.tsv", content))[1] == expected
