"""Users' files that were once misread, from glotgate.toml to their items."""

import json
import re
import tracemalloc
import zipfile

import openpyxl
import pytest

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError, withheld
from glotgate.models.layout import as_messages
from glotgate.tasks.running import questions_of
from tests.benchmarks.cells import run_perfectly, scores
from tests.benchmarks.own import CHOICE, LABELLED, TALKS, items, lines_of, talk

QA, TEXT, CORRECTION = (f'kind = "{kind}"' for kind in ("qa", "text", "correction"))
INTO = 'kind = "translation"\nsource_language = "en"'
FIXED = 'kind = "choice"\nlabels = ["Spam", "ham"]'
DARIJA = "input,answer\nHow much?,بشحال هادا؟\nThanks,شكرا\nIn 1956,1956\nParis,Paris"


def as_excel_saves(text):
    return text.encode("ascii", errors="replace").decode()


def reopened(text):
    """As Excel opens UTF-8 that has no byte-order mark."""
    return text.encode().decode("cp1252", errors="ignore")


PROMPTS, JSON = 'kind = "prompts"', 'kind = "json"'


def references(cells):
    return [item.references for item in items(*cells)]


@pytest.mark.parametrize(
    ("keys", "language", "rows", "said"),
    [
        (INTO, "ary", as_excel_saves(DARIJA), r"line 2, field 'answer': has \? where letters"),
        (QA, "ary", as_excel_saves(DARIJA), r"line 2, field 'answer': has \?.*CSV UTF-8"),
        (INTO, "ary", f"{DARIJA}\nVery good,????? ????", r"line 6, field 'answer': has \?"),
        (INTO, "ary_Latn", "input,answer\nThanks,????", r"line 2, field 'answer': has \?"),
        (LABELLED, "ary", "input,answer\n???? iPhone,ham", r"line 2, field 'input': has \?"),
        (CHOICE, "hi", "input,x,y,z,answer\nकौन?,???,दो,,A", r"line 2, field 'x': has \?"),
        (TEXT, "am", "input\n??? ???", r"line 2, field 'input': has \?"),
        (
            'kind = "translation"\nsource_language = "zh"',
            "en",
            "input,answer\n??,Thanks",
            r"line 2, field 'input': has \?",
        ),
        (INTO, "ha", as_excel_saves("input,answer\nmoney,kuɗi\ndig,haƙa"), r"line 2.*has \?"),
        (INTO, "yo", "input,answer\nday,?j??\nhead,ol?rí\nhand,?w?ó", r"line 3.*has \?"),
        (INTO, "yo", reopened("input,answer\nmoney,owó\nfire,iná"), "line 2.*is garbled"),
        (PROMPTS, "hi", reopened("input\nमौसम कैसा है?"), "line 2, field 'input': is garbled"),
        (PROMPTS, "hi", "system,input\n???? ?????,नमस्ते", r"line 2, field 'system': has \?"),
        (JSON, "hi", 'input,answer\nकहाँ?,"[""\ufffd""]"', r"field 'answer': holds U\+FFFD"),
        (INTO, "ary", "input,answer\nThanks,شك\ufffdا", r"line 2, field 'answer': holds U\+FFFD"),
        (LABELLED, "yo", "input,answer\now\ufffd,ham", r"line 2, field 'input': holds U\+FFFD"),
        (INTO, "ary", "input,answer\nThanks,chokran", "no letter of the script.*as in ary_Latn"),
        (INTO, "ary", "answer,input\nThanks,شكرا", "no letter of the script.*Check the columns"),
        (TEXT, "sw", "input\nشكرا", "no letter of the script of swh_Latn"),
    ],
)
def test_text_that_lost_its_letters_or_script_is_refused(own_cells, keys, language, rows, said):
    with pytest.raises(GlotgateError, match=said):
        items(own_cells(keys, rows, language=f'"{language}"')[0])


@pytest.mark.parametrize(
    ("keys", "language", "rows"),
    [
        (INTO, "ary", DARIJA),
        (INTO, "ary", f"{DARIJA}\nWhat???,???"),
        (QA, "hi", "input,answer\nराजधानी?,New Delhi\nकब?,1947"),
        (LABELLED, "ary", "input,answer\nwach ??,ham\nsafi,spam\nzwin,ham"),
        (QA, "sw", "input,answer\nMji ni ???,SELECT ?x\nNi ???,ASK ?y"),
        (QA, "sw", "input,answer\nWapi?,a.ke/p?id=1\nLini?,a.ke/p?id=2"),
        (CORRECTION, "yo", "input,answer\now\ufffd,owó"),
        (CORRECTION, "yo", "input,answer\nowÃ³,owó"),
        (TEXT, "fr", "input\nun cafÃ©\nun thé\nune bière"),
    ],
)
def test_names_numbers_and_typed_marks_are_no_damage(own_cells, keys, language, rows):
    assert len(items(*own_cells(keys, rows, language=f'"{language}"'))) == rows.count("\n")


ALPACA = "instruction,input,answer\nTúmọ̀ rẹ̀,Owó,Money"


@pytest.mark.parametrize(
    ("keys", "dropped"),
    [
        (PROMPTS, "instruction"),
        (QA, "instruction"),
        (f'{PROMPTS}\ninput = "instruction"', "input"),
    ],
)
def test_half_of_an_alpaca_row_is_no_question(own_cells, keys, dropped):
    with pytest.raises(GlotgateError, match=f"'{dropped}': is part of the question"):
        items(own_cells(keys, ALPACA)[0])


@pytest.mark.parametrize(
    ("keys", "dropped"),
    [
        (f'{PROMPTS}\nprompt = "{{instruction}} {{input}}"', []),
        (f'{QA}\nprompt = "Translate {{input}}"', ["instruction"]),
        (CORRECTION, ["instruction"]),
    ],
)
def test_a_prompt_may_stand_in_for_an_alpaca_rows_instruction(own_cells, keys, dropped):
    [item] = items(own_cells(keys, ALPACA)[0])
    assert [each.split("`")[1] for each in item.warnings] == dropped


@pytest.mark.parametrize("code", ["D83D", "0000"])
def test_half_of_a_surrogate_pair_or_a_null_is_refused(own_cells, code):
    with pytest.raises(GlotgateError, match=rf"line 1, field 'input': holds U\+{code}"):
        items(*own_cells(QA, rf'{{"input": "Eh \u{code}", "answer": "a"}}', file="r.jsonl"))


@pytest.mark.parametrize(
    ("keys", "column", "value"),
    [
        (TALKS, "messages", talk("Eh\0", "a")),
        (TALKS, "messages", talk("Eh?", "a\0")),
        (PROMPTS, "conversations", talk("Eh\0", "a", "Eh?")),
        (PROMPTS, "prompt", "Eh\0"),
    ],
)
def test_damage_is_blamed_on_the_column_that_holds_it(own_cells, keys, column, value):
    with pytest.raises(GlotgateError, match=rf"field '{column}': holds U\+0000"):
        items(own_cells(keys, json.dumps({column: value}), file="r.jsonl")[0])


@pytest.mark.parametrize(
    "row",
    [
        {"messages": talk("Who?", "Ade"), "system": "Help."},
        {"messages": talk(["Who?"], "Ade"), "system": "Help."},
        {"messages": talk("Who?", "Ade"), "system_prompt": [{"type": "text", "text": "Help."}]},
        {"messages": talk("Who?", "Ade", system="Help."), "system": "Help.", "tools": []},
        {"messages": talk("Who?", "Ade", system="Help."), "system": None},
        {
            "messages": [
                {"from": "system", "value": "Help."},
                {"from": "human", "value": "Who?"},
                {"from": "gpt", "value": "Ade"},
            ]
        },
    ],
)
def test_each_way_to_write_a_conversation_asks_the_same(own_cells, row):
    (question,) = questions_of(*own_cells(TALKS, json.dumps(row), file="r.jsonl"), DataFiles())
    assert as_messages(question.prompt) == talk("Who?", system="Help.")
    assert question.item.references == ("Ade",)


@pytest.mark.parametrize(
    ("others", "said"),
    [({"system": "Refuse."}, "differs from the system"), ({"tools": [{}]}, "offers tools")],
)
def test_no_part_of_a_conversation_is_dropped(own_cells, others, said):
    rows = lines_of(talk("Who?", "Ade", system="Help."), **others)
    with pytest.raises(GlotgateError, match=said):
        items(*own_cells(TALKS, rows, file="r.jsonl"))


@pytest.mark.parametrize(
    ("keys", "row"),
    [
        (QA, {"input": "Eh?", "answer": "<think>So,\nwell.</think>\n\nham"}),
        (TALKS, {"messages": talk("Eh?", "<think>So,\nwell.</think>\n\nham")}),
        (f'{LABELLED}\nmessages = "m"', {"m": talk("Eh?", "<think>So.</think> ham")}),
    ],
)
def test_a_reference_is_read_past_its_thinking(own_cells, keys, row):
    (cell,) = own_cells(keys, json.dumps(row), file="r.jsonl")
    assert references([cell]) == [("ham",)]
    assert next(iter(scores(run_perfectly(cell, DataFiles())).values())) == 100


@pytest.mark.parametrize(
    "rows",
    [
        "input,answer,\nEh?,a,\nBei gani?,1,5",
        "input;answer;;\nEh?;a;;\nBei gani?;1;5;",
        "input,answer,notes\nEh?,a,\nBei gani?,1,5,",
        "input\tanswer\t\nEh?\ta\t\nBei gani?\t1\t5",
    ],
)
def test_a_value_that_a_separator_split_is_refused_with_its_row(own_cells, rows):
    with pytest.raises(GlotgateError, match=r"line 3: \d values under \d columns"):
        items(*own_cells(QA, rows))


def test_the_unnamed_index_of_pandas_is_passed_over(own_cells):
    assert references(own_cells(QA, ",input,answer,\n0,Eh?,a,")) == [("a",)]


@pytest.mark.parametrize(
    ("written", "read"),
    [("2.50", "2.50"), ("0.00001", "0.00001"), ("1e3", "1e3"), ("12.0", "12"), ("[2.50]", "2.50")],
)
@pytest.mark.parametrize(("file", "around"), [("r.jsonl", "{}"), ("r.json", "[{}]")])
def test_a_number_in_json_is_read_as_written(own_cells, file, around, written, read):
    rows = around.format(f'{{"input": "Bei?", "answer": {written}}}')
    assert references(own_cells(QA, rows, file=file)) == [(read,)]


def test_numbers_in_a_listed_cell_are_read_as_written(own_cells):
    keys, rows = 'kind = "choice"\nchoices = "x"', 'input,x,answer\nBei?,"[2.50, 3.10]",3.10'
    (item,) = items(*own_cells(keys, rows))
    assert ("A. 2.50\nB. 3.10" in item.prompt, item.references) == (True, ("B",))


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.rtf", r"{\rtf1\ansi Habari}"),
        ("a.txt", r"{\rtf1\ansi Habari}"),
        ("a.txt", "<!DOCTYPE html><p>Habari"),
        ("a.txt", '{"text": "Habari"}'),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nHabari"),
        ("a.docx", "PK"),
        ("a.txt", "<p>Habari</p>"),
        ("a.xml", "<s>Habari</s>"),
        ("a.txt", r"\documentclass{article}"),
        ("a.yaml", "prompts:\n  - Habari"),
    ],
)
def test_markup_is_not_scored_as_text(own_cells, file, content):
    with pytest.raises(GlotgateError, match="holds markup, not plain text"):
        items(*own_cells(TEXT, content, file=file))


@pytest.mark.parametrize(
    ("keys", "answers", "read"),
    [
        (LABELLED, "0 1", ["Spam", "ham"]),
        (LABELLED, "1.0 2.0", ["Spam", "ham"]),
        (f"{LABELLED}\nnumbered_from = 0", "1 1", ["ham", "ham"]),
        ('kind = "classification"\nlabels = [1, 0]', "0 1", ["0", "1"]),
        (FIXED, "1 0", ["B", "A"]),
        (FIXED, "ham A", ["B", "A"]),
        (CHOICE, "0 2", ["A", "C"]),
        (CHOICE, "1 3", ["A", "C"]),
    ],
)
def test_whole_numbers_name_the_options_in_order(own_cells, keys, answers, read):
    rows = "input,x,y,z,answer\n" + "\n".join(f"Eh?,u,v,w,{each}" for each in answers.split())
    assert references(own_cells(keys, rows)) == [(each,) for each in read]


@pytest.mark.parametrize(
    ("keys", "answers"),
    [(LABELLED, "1 1"), (LABELLED, "0 2"), ('kind = "classification"\nlabels = [1, 2]', "0 1")],
)
def test_numbers_that_may_count_from_either_are_refused(own_cells, keys, answers):
    rows = "input,answer\n" + "\n".join(f"Eh?,{each}" for each in answers.split())
    with pytest.raises(GlotgateError, match=r"line 2.*set `numbered_from`"):
        items(*own_cells(keys, rows))


@pytest.mark.parametrize(
    ("keys", "row", "said"),
    [
        (CORRECTION, ("a" * 50_001, "a"), "'input': has 50,001 characters, and at most 50,000"),
        (QA, ("a", "a" * 50_001), "'answer': has 50,001 characters"),
        (QA, ("a" * 1_000_001, "a"), "'input': has 1,000,001 characters"),
    ],
)
def test_a_value_past_the_limit_is_refused(own_cells, keys, row, said):
    with pytest.raises(GlotgateError, match=f"line 2, field {said}"):
        items(*own_cells(keys, "input,answer\n" + ",".join(row)))


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        (LABELLED, "input,answer\nsiri,siri"),
        (f"{LABELLED}\nnumbered_from = 0", "input,answer\nsiri,77"),
        (CHOICE, "input,x,y,z,answer\nsiri,siri,ham,,Spam"),
        (QA, "siri,input siri\nsiri,siri"),
        (QA, "input,answer siri\nsiri,siri"),
        (f'{QA}\nlanguage_column = "l"', "input,answer,l\nsiri,siri,siri"),
    ],
)
def test_a_withheld_error_holds_no_text_or_label(own_cells, keys, rows):
    with pytest.raises(GlotgateError) as caught:
        items(*own_cells(keys, rows))
    assert not re.search("siri|Spam|ham|77", str(withheld(caught.value)).partition("rows.csv")[2])


@pytest.fixture
def workbook(own_cells, tmp_path):
    """The cell of a sheet with one row, `Eh?` and `a`, and then these rows of XML."""

    def build(rows):
        built, book = own_cells(QA, "", file="r.xlsx"), openpyxl.Workbook()
        for row in (["input", "answer"], ["Eh?", "a"]):
            book.active.append(row)
        book.save(tmp_path / "plain.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "plain.xlsx") as old,
            zipfile.ZipFile(tmp_path / "r.xlsx", "w", zipfile.ZIP_DEFLATED) as new,
        ):
            for name in old.namelist():
                text = old.read(name).decode().replace("</sheetData>", f"{rows}</sheetData>")
                new.writestr(name, text)
        return built

    return build


def text_row(number, *texts):
    cells = "".join(f'<c t="inlineStr"><is><t>{text}</t></is></c>' for text in texts)
    return f'<row r="{number}">{cells}</row>'


def test_a_workbooks_escapes_are_read_as_shown(workbook):
    cells = workbook(text_row(3, "one_x000D_\ntwo", "_x005F_x0041_"))
    assert [(each.source, each.references) for each in items(*cells)][1] == (
        "one\ntwo",
        ("_x0041_",),
    )


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ('<row r="1048576"><c r="XFD1048576" s="0"/></row>', 1),
        ("".join(f'<row r="{n}"><c r="XFD{n}" s="0"/></row>' for n in range(3, 500)), 1),
        ("".join(f'<row r="{n}"><c r="XFD{n}"><v>1</v></c></row>' for n in range(3, 500)), 1),
        (text_row(2_000_000_000, "Far?", "b"), 2),
    ],
    ids=["last cell", "last column", "notes in the last column", "huge row number"],
)
def test_a_sparse_sheet_costs_only_what_it_holds(workbook, rows, count):
    cells = workbook(rows)
    tracemalloc.start()
    try:
        assert len(items(*cells)) == count
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_workbook_that_inflates_is_refused_before_it_is_read(workbook):
    with pytest.raises(GlotgateError, match="unpacks to over 100 times"):
        items(*workbook("<row/>" * 500_000))


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("a.csv", "```csv\ninput\nBáwo ni?\n```\n", "inside a Markdown code fence"),
        ("a.jsonl", '```json\n{"input": "Báwo ni?"}\n```', "inside a Markdown code fence"),
        ("a.csv", "Here it is:\n```csv\ninput\nBáwo ni?\n```\nEnjoy!", "line 5: is Markdown"),
        ("a.txt", "Here it is:\n```\nBáwo ni?\n```", "line 2: is Markdown"),
        ("a.csv", "| input | note |\n|:--|---|\n| Báwo ni? | |", "line 2: is Markdown"),
    ],
)
def test_the_markdown_around_a_pasted_file_is_not_a_prompt(own_cells, file, content, said):
    with pytest.raises(GlotgateError, match=said):
        items(own_cells(PROMPTS, content, file=file)[0])


def test_a_text_file_of_blank_lines_is_refused(own_cells):
    with pytest.raises(GlotgateError, match="has no text"):
        items(*own_cells(TEXT, " \n\n", file="a.txt"))


def test_a_prompt_may_hold_a_code_fence(own_cells):
    [item] = items(own_cells(PROMPTS, 'input\n"Kí ni èyí?\n```\nx = 1\n```\n"')[0])
    assert item.prompt == "Kí ni èyí?\n```\nx = 1\n```"


def test_options_that_are_taken_for_columns_point_to_labels(own_cells):
    with pytest.raises(GlotgateError, match=r"no field 'x'.*all rows share as `labels`"):
        items(*own_cells(CHOICE, "input,answer\nEh?,0"))
