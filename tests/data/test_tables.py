import csv
import datetime
import io
import json

import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from glotgate.data import grids
from glotgate.data.tables import read_lines, read_rows
from glotgate.errors import GlotgateError

FIELDS = ("record_id", "text")
EXPECTED = [(1, "Ẹ n lẹ, o"), (2, "السلام")]
OBJECTS = [dict(zip(FIELDS, row, strict=True)) for row in EXPECTED]


def saved(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path):
    return [(row.integer("record_id"), row.text("text")) for row in read_rows(path, FIELDS)]


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'record_id,text\n1,"Ẹ n lẹ, o"\n2,السلام'),
        ("a.CSV", '\ufeffRecord ID, TEXT \r\n1.0, "Ẹ n lẹ, o"\r\n\r\n,\r\n2,السلام,,\r\n'),
        ("a.csv", "sep=;\nMy data, 2026\n\ntext;record-id;note\nẸ n lẹ, o;1\nالسلام;2;x\n"),
        ("a.csv", "record_id\ttext\n1\tẸ n lẹ, o\nrecord_id\ttext\n2\tالسلام\n"),
        ("a.jsonl", "\n\n".join(map(json.dumps, OBJECTS))),
        ("a.json", json.dumps({"canary": "x", "examples": OBJECTS})),
        ("a.json", json.dumps(OBJECTS)),
        ("a.jsonl", json.dumps(OBJECTS, indent=1)),
        ("a.json", "\n".join(map(json.dumps, OBJECTS))),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(saved(tmp_path, name, content)) == EXPECTED


def test_parquet(tmp_path):
    parquet.write_table(pyarrow.Table.from_pylist(OBJECTS), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == EXPECTED


def test_whole_numbers_that_a_gap_turned_into_floats_are_read_whole(tmp_path):
    parquet.write_table(pyarrow.table({"text": [12.0, float("nan")]}), tmp_path / "a.parquet")
    rows = read_rows(tmp_path / "a.parquet", ["text"])
    assert [row.optional_text("text") for row in rows] == ["12", ""]


def test_the_sheet_with_the_fields_is_read(tmp_path):
    table = [["Title"], [], [None, *FIELDS], *([None, *row] for row in EXPECTED)]
    assert read(workbook(tmp_path, notes=[["text"]], data=table)) == EXPECTED
    with pytest.raises(GlotgateError, match="Keep only one"):
        read(workbook(tmp_path, old=table, new=table))


def test_a_spreadsheets_values_read_as_typed(tmp_path):
    values = [1998.0, 1.5, True, datetime.datetime(2020, 1, 2)]
    rows = read_rows(workbook(tmp_path, data=[["text"], *([each] for each in values)]), ["text"])
    assert [row.text("text") for row in rows] == ["1998", "1.5", "true", "2020-01-02"]


def test_tab_separated_text_may_be_unquoted(tmp_path):
    path = saved(tmp_path, "a.tsv", 'record_id\ttext\n1\t"Go," she said.\n')
    assert read(path) == [(1, '"Go," she said.')]
    bare = read_rows(saved(tmp_path, "b.tsv", '"Why?"\t2,125\n'), header=("q", "a"))
    assert [(row.text("q"), row.text("a")) for row in bare] == [('"Why?"', "2,125")]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.csv", 'record_id,text\n1,"two\nlines"\n2,\n', "line 4, field 'text': is empty"),
        ("a.csv", "record_id,text\n1.234,a\n", "line 2, field 'record_id': “1.234” is not a whole"),
        ("a.csv", "record_id,text\n1,a,b\n", "line 2: 3 values under 2 columns"),
        ("a.csv", 'record_id,text\n1,"a\n2,b\n', "line 2: a quotation mark is never closed"),
        ("a.csv", "record_id,txet\n1,a\n", "no field 'text'. Is it “txet”"),
        ("a.csv", "record_id,text,Text\n1,a,b\n", "two columns named “text”"),
        ("a.csv", "record_id,text\n", "has no rows"),
        ("a.csv", "", "has no rows"),
        ("a.csv", "record_id,text\n1,a\0", "line 2: holds a null character"),
        ("a.csv", b"record_id,text\n1,caf\xe9\n", "line 2: the text is not UTF-8"),
        ("a.csv", "record_id,text\n".encode("utf-16-le"), "not UTF-8"),
        (
            "a.jsonl",
            '{"record_id": 1, "text": "a"}\n{"record_id": 2}',
            "line 2.*'text': is missing",
        ),
        ("a.jsonl", '{"record_id": 1, "text": ["a"]}', "should be text"),
        ("a.jsonl", "{}\n{oops", "line 2: not valid JSON"),
        ("a.jsonl", "[1]", "one JSON object"),
        ("a.jsonl", '{"record_id": 1, "text": NaN}', "'text': is empty"),
        ("a.jsonl", '{"record_id": 1, "text": "a", "Text": "b"}', "'text': appears twice"),
        ("a.json", json.dumps({"data": OBJECTS}), "should hold a list of objects"),
        pytest.param("a.json", "[" * 100_000, "nested too deeply", id="deep"),
        ("a.xlsx", "text", "not a readable XLSX"),
        ("a.parquet", "text", "not a readable Parquet"),
        ("a.xls", "text", r"Save it as one of: .*\.xlsx"),
    ],
)
def test_bad_files_are_explained(tmp_path, name, content, said):
    with pytest.raises(GlotgateError, match=f"{name}.*{said}"):
        read(saved(tmp_path, name, content))


def test_a_file_past_the_limit_is_refused(tmp_path):
    path = tmp_path / "a.csv"
    with path.open("wb") as file:
        file.truncate(grids.MAX_BYTES + 1)
    with pytest.raises(GlotgateError, match="more than 1 GiB"):
        read(path)


def test_only_line_ends_end_a_line(tmp_path):
    path = saved(tmp_path, "a.txt", "\ufeffa\u2028b\x85\r\n\nc\n")
    assert read_lines(path) == ["a\u2028b\x85", "", "c"]


@given(
    texts=st.lists(st.text('aب字,;|\t"\n', min_size=1).filter(str.strip), min_size=1),
    separator=st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, texts, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([FIELDS, *enumerate(texts)])
    path = saved(tmp_path_factory.getbasetemp(), "written.csv", text.getvalue())
    assert read(path) == list(enumerate(texts))
