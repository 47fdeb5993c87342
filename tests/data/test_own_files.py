"""Users' files, read as their users see them."""

import csv
import io
import re
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from glotgate.data.number_formats import shown
from glotgate.data.tables import read_line_rows, read_own_rows
from glotgate.data.typed_rows import references_of
from glotgate.errors import GlotgateError

FIELDS = ("input", "answer")
ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


def sheet_row(folder, value, number_format=None, format_id=None):
    book = openpyxl.Workbook()
    book.active.append([*FIELDS, "notes"])
    book.active.append(["Ngapi?", value, "#REF!"])
    if number_format:
        book.active["B2"].number_format = number_format
    if format_id:
        book.active["B2"]._style.numFmtId = format_id
    book.save(folder / "a.xlsx")
    return read_own_rows(folder / "a.xlsx", FIELDS)[0]


def rows_of(folder, text, name="a.tsv"):
    (folder / name).write_bytes(text.encode())
    return read_own_rows(folder / name, FIELDS)


def pairs(folder, text, name="a.tsv"):
    return [tuple(map(row.text, FIELDS)) for row in rows_of(folder, text, name)]


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.155, "0.0%", "15.5%"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (12.5, ".00", "12.50"),
        (0, "0", "0"),
        (0, "#,##0.00", "0.00"),
        (5, "#,##0", "5"),
        (1234, "000", "1234"),
        (-1234567.8, "#,##0", "-1,234,568"),
        (-0.001, "0.0", "0.0"),
        (1500, "[$₦-46A]#,##0.00", "₦1,500.00"),
        (1500, '#,##0\\ "KSh"', "1,500 KSh"),
        (712345678, "0000\\-000\\-000", "0712-345-678"),
        (-3, "0;[Red](0)", "(3)"),
        (-3, ACCOUNTING, "$(3.00)"),
        (0, ACCOUNTING, "$-"),
        (2.5, 'General" kg"', "2.5 kg"),
        (100, "@", "100"),
        (time(21, 5), "h:mm AM/PM", "9:05 PM"),
        (time(0, 5, 7), "mm:ss", "05:07"),
        (timedelta(hours=36, minutes=5), "[h]:mm", "36:05"),
        (timedelta(minutes=-5), "[h]:mm", None),
        (datetime(2020, 1, 2, 3, 4), "dd/mm/yyyy hh:mm", "02/01/2020 03:04"),
        (date(1960, 10, 1), "[$-409]mmmm\\ d\\,\\ yyyy;@", "October 1, 1960"),
        (date(1998, 3, 1), 'yyyy"年"m"月"', "1998年3月"),
        (date(1960, 10, 1), "d-mmm", None),
        (date(1960, 10, 1), "[$-F800]dd/mm/yyyy", None),
        (date(1960, 10, 1), "[$-1070000]d/m/yy", None),
        (0.5, "# ?/?", None),
        (12000, "0.00E+00", None),
        (12000, "#,##0,", None),
        (-5, "[>100]0;0.0", None),
    ],
)
def test_a_number_format_gives_what_is_shown_or_nothing(value, number_format, expected):
    assert shown(value, number_format) == expected


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.15, "0%", "15%"),
        (time(9, 30), "h:mm", "9:30"),
        (7, "000", "007"),
        (0.1 + 0.2, None, "0.3"),
    ],
)
def test_a_workbooks_cell_reads_as_it_is_shown(tmp_path, value, number_format, expected):
    assert sheet_row(tmp_path, value, number_format).text("answer") == expected


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        (("#N/A",), "error #N/A"),
        (("=1+1",), "formula with no saved value"),
        ((date(2020, 1, 2), "mm-dd-yy"), "number format"),
        ((43832, "0", 31), "number format"),
    ],
)
def test_a_cell_that_cannot_be_read_is_refused_where_it_is_used(tmp_path, cell, said):
    row = sheet_row(tmp_path, *cell)
    assert row.text("input") == "Ngapi?"
    with pytest.raises(GlotgateError, match=f"row 2, field 'answer'.*{said}"):
        row.optional_text("answer")


def test_a_format_does_not_hide_a_number_or_spoil_an_id(tmp_path):
    assert sheet_row(tmp_path, 1200, '"$"#,##0').integer("answer") == 1200
    assert sheet_row(tmp_path, date(2020, 1, 2), "mm-dd-yy").name("answer") == "2020-01-02"


@pytest.mark.parametrize("value", ["two", ""])
def test_a_formula_reads_as_its_saved_value_even_an_empty_one(tmp_path, value):
    sheet_row(tmp_path, "=A1")
    saved = f'<c r="B2" t="str"><f>A1</f><v>{value}</v></c>'.encode()
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(rb'<c r="B2".*?</c>', saved, old.read(name)))
    assert read_own_rows(tmp_path / "b.xlsx", FIELDS)[0].optional_text("answer") == value


def test_an_error_saved_to_csv_is_refused_too(tmp_path):
    with pytest.raises(GlotgateError, match=r"line 3, field 'answer'.*#NAME\?"):
        pairs(tmp_path, "input,answer\na,b\nc,#NAME?\n", "a.csv")


@pytest.mark.parametrize(
    "rows",
    [
        [("a", '"Go on'), ("b", "and on"), ("c", 'to the end"')],
        [('"Go on', 'to the end"'), ("b", "c")],
        [("a", '"Go on'), ("b", "never closed")],
        [("a", '"Karibu."'), ("b", "Asante.")],
        [("a", '"Karibu, Ali."'), ("b", "Asante, Juma.")],
        [("a", '"Karibu, Ali."'), ("b", 'Alisema "asante".')],
    ],
)
def test_tabs_with_no_quoting_keep_every_row_and_every_mark(tmp_path, rows):
    assert pairs(tmp_path, "\n".join(map("\t".join, [FIELDS, *rows]))) == rows


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("text", ['"Karibu."', "two\nlines", "plain, with a comma"])
def test_tabs_that_a_program_quoted_are_read_back(tmp_path, quoting, text):
    rows = [("a", text), ("b", "Asante.")]
    csv.writer(saved := io.StringIO(), delimiter="\t", quoting=quoting).writerows([FIELDS, *rows])
    assert pairs(tmp_path, saved.getvalue()) == rows


def test_a_stray_mark_in_a_file_that_a_program_quoted_is_refused(tmp_path):
    with pytest.raises(GlotgateError, match="line 3: a quotation mark ends before its value"):
        pairs(tmp_path, 'input\tanswer\na\t"say ""hi"""\nb\t"Go," she said.')


def test_excels_quotes_around_commas_are_not_text(tmp_path):
    text = "input\tanswer\n" + 'a\t"Karibu, Ali."\nb\tAsante.\n' * 3
    assert pairs(tmp_path, text) == [("a", "Karibu, Ali."), ("b", "Asante.")] * 3


@pytest.mark.parametrize(
    "rows",
    [
        'a\t"Karibu, Ali."\nb\tAsante.',
        'a\t"Karibu."\nb\t"Asante."',
        'a\t"Go on\nb\nc\tto the end"',
        'a\t"Go on\nb\tto the end"\nc\t""',
        'a\t"Karibu."\nb\t"a ""b"""\nc\ta "b"',
    ],
)
def test_marks_that_may_be_either_are_refused_with_their_line(tmp_path, rows):
    with pytest.raises(GlotgateError, match="line 2: a value is in quotation marks"):
        pairs(tmp_path, f"input\tanswer\n{rows}")


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("a.csv", "input,answer\r\na,b\r\n"),
        ("a.csv", '"input","answer"\r\n"a","b"\r\n'),
        ("a.jsonl", '{"input": "a", "answer": "b"}\n'),
    ],
)
def test_joined_files_lose_their_byte_order_marks(tmp_path, name, part):
    assert pairs(tmp_path, f"\ufeff{part}" * 2, name) == [("a", "b")] * 2


def test_joined_lines_of_text_lose_theirs(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffmoja\n\ufeffmbili\n".encode())
    rows = read_line_rows(tmp_path / "a.txt", "text")
    assert [row.text("text") for row in rows] == ["moja", "mbili"]


def test_a_second_header_in_another_order_is_refused(tmp_path):
    with pytest.raises(GlotgateError, match="line 3: is a second header"):
        pairs(tmp_path, "input,answer\na,b\n\ufeffAnswer,Input\nb,a\n", "a.csv")


@pytest.mark.parametrize(
    ("cell", "references"),
    [
        ("['Abuja', 'FCT']", ["Abuja", "FCT"]),
        ('["Abuja", "FCT"]', ["Abuja", "FCT"]),
        ("('Abuja', 'FCT')", ["Abuja", "FCT"]),
        ("['Abuja' \"N'Djamena\"\n 'FCT']", ["Abuja", "N'Djamena", "FCT"]),
        ("[]", []),
        ("[1, 2, 3]", ["[1, 2, 3]"]),
        ("[laughs]", ["[laughs]"]),
        ("('Abuja')", ["('Abuja')"]),
    ],
)
def test_a_list_in_a_cell_gives_several_references(tmp_path, cell, references):
    csv.writer(saved := io.StringIO()).writerows([FIELDS, ("a", cell)])
    assert references_of(rows_of(tmp_path, saved.getvalue(), "a.csv")[0], "answer") == references


def test_json_within_a_json_text_is_an_answer_to_write(tmp_path):
    [row] = rows_of(tmp_path, r'{"input": "a", "answer": "[\"b\", \"c\"]"}', "a.jsonl")
    assert references_of(row, "answer") == ['["b", "c"]']
