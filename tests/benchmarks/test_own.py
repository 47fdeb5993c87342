"""A user's own benchmark, from glotgate.toml and a file to its scores."""

import csv
import io
import json

import pytest

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.models.layout import as_messages
from glotgate.settings import load_project
from glotgate.tasks.running import questions_of
from tests.benchmarks.cells import run_perfectly, scores
from tests.benchmarks.own import CHOICE, LABELLED, TALKS, items, lines_of, talk
from tests.benchmarks.running import run
from tests.support.scripted import ScriptedModel

PROMPTS = 'kind = "prompts"'


@pytest.mark.parametrize(
    ("keys", "rows", "prompt", "perfect"),
    [
        (
            CHOICE,
            "input,x,y,z,answer\nWhich?,ewé,omi,,b",
            "Question: Which?\nA. ewé\nB. omi\nAnswer:",
            ("accuracy", 100),
        ),
        (
            LABELLED,
            "input,answer\nBuy!, SPAM ",
            "Labels: Spam, ham\nText: Buy!\nLabel:",
            ("accuracy", 100),
        ),
        (
            'kind = "translation"\nsource_language = "en"',
            'input,answer\n"cold\nwater","omi\ntútù"',
            "English: cold water\nYoruba:",
            ("chrf++", 100),
        ),
        (
            'kind = "qa"\ncontext = "Passage"\nanswer = ["a1", "a2"]',
            "passage,input,a1,a2\nAde came.,Who?,,Ade",
            "Ade came.\n\nQ: Who?\nA:",
            ("token_f1", 100),
        ),
        (
            'kind = "correction"\ninput = "raw"\nprompt = "{{{File no.}}} {raw} ="',
            "raw,answer,file no.\n{0m1},omi,7",
            "{7} {0m1} =",
            ("levenshtein", 0),
        ),
    ],
    ids=["choice", "classification", "translation", "qa", "correction"],
)
def test_each_kind(own_cells, keys, rows, prompt, perfect):
    (cell,) = own_cells(keys, rows)
    run = run_perfectly(cell, DataFiles())
    assert cell.variant.language == "yor_Latn"
    assert run.responses.each[0].prompt == prompt
    assert next(iter(scores(run).items())) == perfect


@pytest.mark.parametrize(
    ("keys", "answer"),
    [("", "(C)"), ("", "Iná"), ("numbered_from = 0", 2), ("numbered_from = 1", 3)],
)
def test_an_answer_is_a_letter_a_text_or_a_number(own_cells, keys, answer):
    (cell,) = own_cells(f"{CHOICE}\n{keys}", f"input,x,y,z,answer\nWhich?,ewé,omi,iná,{answer}")
    assert items(cell)[0].references == ("C",)


def test_choices_and_references_may_be_lists(own_cells):
    row = '{"input": "Which?", "options": ["ewé", 2], "answer": 2, "all": ["a", "b"]}'
    (cell,) = own_cells('kind = "choice"\nchoices = "options"', row, file="rows.jsonl")
    assert items(cell)[0].references == ("B",)
    (cell,) = own_cells('kind = "qa"\nanswer = "all"', row, file="rows.jsonl")
    assert items(cell)[0].references == ("a", "b")


def test_ids_survive_reordering_and_hold_no_text(own_cells):
    def ids(rows):
        return {
            item.source: item.id for item in items(*own_cells(LABELLED, f"input,answer\n{rows}"))
        }

    assert ids("secret,ham\nother,spam") == ids("other,spam\nsecret,ham")
    assert "secret" not in ids("secret,ham")["secret"]
    first, again = items(*own_cells(LABELLED, "input,answer\nsame,ham\nsame,ham"))
    assert (first.id == again.id, first.cluster == again.cluster) == (False, True)


def test_shots_from_a_sorted_file_cover_the_labels_and_leave_the_item_out(own_cells):
    rows = "input,answer\n" + "".join(f"t{n},{'ham' if n < 5 else 'spam'}\n" for n in range(8))
    for question in questions_of(*own_cells(LABELLED, rows, "shots = 3"), DataFiles()):
        assert {shot.answer for shot in question.prompt.shots} == {"Spam", "ham"}
        assert question.prompt.text not in [shot.question for shot in question.prompt.shots]


def test_a_file_of_examples_may_reuse_ids(own_cells, tmp_path):
    (tmp_path / "shots.csv").write_text("id,input,answer\n1,shown,ham")
    keys = f'{LABELLED}\nid = "id"\nexamples = "shots.csv"'
    (question,) = questions_of(
        *own_cells(keys, "id,input,answer\n1,asked,ham", "shots = 1"), DataFiles()
    )
    assert "shown" in question.prompt.shots[0].question


def test_languages_come_from_a_column_or_from_the_files_name(own_cells, tmp_path):
    rows, both = "input,answer,lang\none,ham,yo\ntwo,ham,Hausa", '["yo", "ha"]'
    split = own_cells(f'{LABELLED}\nlanguage_column = "lang"', rows, language=both)
    assert [[item.source for item in items(cell)] for cell in split] == [["one"], ["two"]]
    (tmp_path / "hau_Latn.csv").write_text("input,answer\nthree,ham")
    named = own_cells(LABELLED, rows, file="{language}.csv", language=both)
    assert [len(items(cell)) for cell in named] == [2, 1]


@pytest.mark.parametrize(
    ("keys", "rows", "said"),
    [
        (LABELLED, "input,answer\na,ham\nb,eggs", "line 3, field 'answer': “eggs” is not one of"),
        (f'{LABELLED}\nid = "n"', "n,input,answer\n1,a,ham\n1,b,ham", "line 3, field 'n': repeats"),
        (CHOICE, "input,x,y,z,answer\nq,u,v,w,1", "line 2, field 'answer'.*numbered_from"),
        (CHOICE, "input,x,y,z,answer\nq,B,A,w,A", "one choice's letter and another's text"),
        (CHOICE, "input,x,y,z,answer\nq,u,,w,A", "line 2, field 'y': a choice is empty"),
        (f"{CHOICE}\nnumbered_from = 1", "input,x,y,z,answer\nq,u,v,w,0", "“0” is not from 1 to 3"),
        ('kind = "qa"', "input,answer\nq, ", "line 2, field 'answer': is empty"),
        (CHOICE, "input,x,y,z,answer\nq,u,,,A", "field 'x': there are 1 choices, not 2 to 26"),
        (f'{PROMPTS}\nlanguage_column = "l"', "input,l\nq,unknown", "names no one language"),
    ],
)
def test_a_bad_row_is_reported_with_its_file_line_and_field(own_cells, keys, rows, said):
    with pytest.raises(GlotgateError, match=rf"rows\.csv, .*{said}"):
        items(own_cells(keys, rows)[0])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('kind = "choice"', "needs the key `choices`"),
        ('kind = "qa"\nlabels = ["a", "b"]', "only for"),
        (f'{LABELLED}\npositive = "spm"', "one of `labels`"),
        (f'{LABELLED}\nmetrics = ["f1"]', "needs the key `positive`"),
        ('kind = "qa"\nmetrics = "chrff"', "Did you mean chrf"),
        ('kind = "qa"\nprompt = "{input} {Answer}"', "gives the answer away"),
        ('kind = "qa"\nanswer = "gold_text"\nprompt = "{input} {Gold Text}"', "the answer away"),
        ('kind = "qa"\ninput = "Answer"', "`input` gives the answer away"),
        ('kind = "qa"\nanswer = ["a", "b"]\ncontext = "b"', "`context` gives the answer away"),
        ('kind = "text"\nprompt = "{input}"', "not for kind"),
        ('kind = "qa"\nmessages = "m"\ninput = "q"', "Remove `input`"),
        ('kind = "qa"\nmessages = "m"\nprompt = "{input} {m}"', "gives the answer away"),
        ('kind = "qa"\nprompt = "Answer:"', "must show the input"),
        ('kind = "qa"\nprompt = "{input} {"', "lone brace"),
        (f'{CHOICE}\nprompt = "{{input}}"', "must show the choices"),
        ('kind = "translation"', "needs the key `source_language`"),
        ('kind = "correction"\nmetrics = "input_cer"', "must score the model's output"),
        (f'{PROMPTS}\nmetrics = "reply_length"', "a longer reply is no better"),
        (f'{PROMPTS}\nexamples = "shots.csv"', "given no shots"),
        (f'{PROMPTS}\nrules.a = {{ contains = "b", rows = 1 }}', "`id` must name a column"),
        (f'{LABELLED}\nanswer = ["a", "b"]', "has one `answer` column"),
        ('kind = "classification"\nlabels = ["ham", "Ham"]', "at least two, all different"),
        (f'kind = "choice"\nlabels = {[*range(27)]}', "up to 26 options"),
    ],
)
def test_a_table_that_would_give_a_meaningless_score_is_refused(own_cells, keys, said):
    with pytest.raises(GlotgateError, match=rf"glotgate\.toml, benchmarks\.mine: .*{said}"):
        own_cells(keys, "")


def test_one_file_is_not_scored_as_several_languages(own_cells):
    with pytest.raises(GlotgateError, match="or a `language_column`"):
        own_cells('kind = "qa"', "", language='["yo", "ha"]')


def test_two_regions_of_one_language_cannot_share_a_cell(own_cells):
    with pytest.raises(GlotgateError, match="pt-BR and pt-PT are both por_Latn"):
        own_cells('kind = "qa"', "", file="{language}.csv", language='["pt-BR", "pt-PT"]')


@pytest.mark.parametrize(
    ("suite", "prompt", "output"),
    [
        ("chat = true", "Who?", "Ade\nBola"),
        ('chat = true\nstop = "\\n"', "Who?", "Ade"),
        ("", "Q: Who?\nA:", "Ade"),
    ],
    ids=["in a chat", "with a stop", "outside a chat"],
)
def test_a_chat_allows_answers_of_several_lines(own_cells, suite, prompt, output):
    (cell,) = own_cells('kind = "qa"', 'input,answer\nWho?,"Ade\nBola"', suite)
    result = run(cell, ScriptedModel(lambda request: "Ade\nBola"))
    assert (result.responses.each[0].prompt, result.responses.each[0].output) == (prompt, output)
    assert items(cell)[0].references == ("Ade\nBola" if "\n" in output else "Ade Bola",)


@pytest.mark.parametrize(
    ("keys", "shown"),
    [
        (CHOICE, "A. ham\nB. egg"),
        (LABELLED, "Spam, ham"),
        ('kind = "translation"\nsource_language = "en"', "from English into Yoruba"),
        ('kind = "correction"', "Correct the errors"),
    ],
)
def test_each_kind_has_a_prompt_for_chat(own_cells, keys, shown):
    (cell,) = own_cells(keys, "input,x,y,z,answer\nEh?,ham,egg,,ham", "chat = true")
    (item,) = items(cell)
    assert all(part in item.prompt for part in (shown, "Eh?", "Reply with only"))


def as_csv(cell):
    csv.writer(text := io.StringIO()).writerows([["Messages"], [cell]])
    return text.getvalue()


@pytest.mark.parametrize(
    ("file", "write"),
    [
        ("rows.jsonl", lines_of),
        ("rows.csv", lambda messages: as_csv(json.dumps(messages))),
        ("rows.csv", lambda messages: as_csv(repr(messages))),
    ],
    ids=["jsonl", "csv", "csv from pandas"],
)
def test_a_conversation_is_sent_as_it_is(own_cells, file, write):
    messages = talk("Hi", "Hello", [{"type": "text", "text": "Who?"}], "Ade\nBola", system="Help.")
    (question,) = questions_of(*own_cells(TALKS, write(messages), file=file), DataFiles())
    assert as_messages(question.prompt) == talk("Hi", "Hello", "Who?", system="Help.")
    assert question.item.references == ("Ade\nBola",)


def test_an_answer_column_outranks_the_last_reply(own_cells):
    rows = lines_of(talk("Who?", "Ade"), talk("Who else?"), answer="Bola")
    assert {item.references for item in items(*own_cells(TALKS, rows, file="r.jsonl"))} == {
        ("Bola",)
    }


def test_a_row_that_continues_another_is_never_its_shot(own_cells):
    rows = lines_of(talk("Who?", "Ade", "Why?", "Fun"), talk("Who?", "Ade"), talk("How?", "Rain"))
    asked = questions_of(*own_cells(TALKS, rows, "shots = 1", file="r.jsonl"), DataFiles())
    shots = [question.prompt.shots[0].question for question in asked]
    assert shots == ["How?", "How?", "User: Who?\nAssistant: Ade\nUser: Why?"]


@pytest.mark.parametrize(
    ("messages", "suite", "said"),
    [
        (talk("Who?"), "", "ends with no reply"),
        ([], "", "should end with a user's message"),
        ("Who?", "", "should be a list, written as JSON"),
        (talk("", "Ade"), "", "a message of the user is empty"),
        ([{"role": "critic", "content": "7"}], "", "is not system, user, assistant or tool"),
        (talk([{"type": "image_url"}], "Ade"), "", "not text"),
        (talk("Hi", "Hello") + talk("Who?", "Ade", system="Help."), "", "must come first"),
        (talk("Hi", "Hello", "Who?", "Ade"), "chat = false", "need chat mode"),
        (["Who?", "Ade"], "", "should be a list of objects"),
        ([*talk("Who?"), {"role": "assistant", "tool_calls": [{"name": "a"}]}], "", "a tool call"),
        (talk("Who?", "Ade"), 'stop = [""]', "would end every output at once"),
    ],
)
def test_a_conversation_that_cannot_be_asked_is_refused(own_cells, messages, suite, said):
    with pytest.raises(GlotgateError, match=said):
        items(*own_cells(TALKS, lines_of(messages), suite, file="rows.jsonl"))


def test_groups_are_one_in_any_letter_case_and_a_listed_answer_is_several(own_cells):
    rows = "input,answer,topic\nA?,\"['Abuja', 'FCT']\",bills. \nB?,b,Bills\nC?,c,Bills\nD?,d,Cards"
    (cell,) = own_cells('kind = "qa"\ngroup = "topic"', rows)
    assert [item.group for item in items(cell)] == ["Bills", "Bills", "Bills", "Cards"]
    assert items(cell)[0].references == ("Abuja", "FCT")


def test_a_projects_own_definition_takes_a_built_in_name_but_not_anothers(tmp_path):
    table = '{ kind = "text", file = "a.txt", language = "sw" }'
    settings = f'suites.african.benchmarks = "sib200"\nbenchmarks.sib200 = {table}\n'
    (path := tmp_path / "glotgate.toml").write_text(settings)
    project = load_project(path)
    assert [cell.id for cell in project.suite("african").cells] == ["sib200/swh_Latn"]
    assert project.is_own("sib200")
    path.write_text(f"{settings}benchmarks.SIB200 = {table}")
    with pytest.raises(GlotgateError, match=r"benchmarks\.SIB200: That name is taken"):
        load_project(path)


def test_a_correction_may_ask_that_sound_text_is_left_alone(own_cells):
    [cell] = own_cells('kind = "correction"\ninput = "text"\nanswer = "text"', "text\nomi tútù")
    assert cell.id == "mine/yor_Latn"
