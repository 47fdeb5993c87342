"""JSON and tool calls, from rows to the verdict."""

import csv
import io
import json

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.calls import Call, with_calls
from glotgate.models.layout import as_messages
from tests.assistants.texts import (
    FRENCH,
    REWORDED,
    ROWS,
    SOUND,
    SWAHILI,
    blocking,
    number_of,
    partly,
    said,
)
from tests.benchmarks.own import talk

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA}}
    for name in ("weather", "hotels")
]
JSON = f"kind = \"json\"\nschema = '{json.dumps(SCHEMA)}'"
CALLS = f"kind = \"tool_call\"\ntools = '{json.dumps(TOOLS)}'"
ANY = {"type": "json_object"}
RIGHT = {"city": "Ọ̀yọ́", "days": 2}


def value(prompt):
    return {"city": "ሐረር", "days": number_of(prompt)}


def as_json(prompt):
    return json.dumps(value(prompt))


def calling(name="weather", **other):
    return lambda prompt: with_calls("", [Call(name, value(prompt) | other)])


def scored(project, reply):
    [record] = map(project.run(lambda prompt: reply)[0].read, ["mine/swh_Latn"])
    [item] = record.items
    return record.header.scores[record.header.primary], item.get("symptoms", [])


@pytest.mark.parametrize(
    ("reply", "score", "symptoms"),
    [
        ('\n{ "days":2.0,\n"city": "O\u0323\u0300yo\u0323\u0301"}', 100, []),
        (f"```json\n{json.dumps(RIGHT)}\n```", 100, ["code_fence"]),
        ('{"city": "Oyo", "days": 2}', 0, []),
        ('{"city": "Ọ̀yọ́", "days": "2"}', 0, ["off_schema"]),
        ('{"city": "Ọ̀y\\ufffd", "days": 2}', 0, ["broken_characters"]),
        ("city Ọ̀yọ́ days 2", 0, ["not_json"]),
        (f"Hii: {json.dumps(RIGHT)}", 0, ["not_json"]),
        ('{"city": "Ọ̀yọ́", "days": NaN}', 0, ["not_json"]),
        ('{"city": 1, "city": "Ọ̀yọ́", "days": 2}', 0, ["not_json"]),
        ("[" * 5000, 0, ["empty", "looping", "not_json"]),
        ("[" * 70 + "]" * 70, 0, ["empty", "looping", "not_json"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_json_is_compared_as_a_value(assistant, reply, score, symptoms):
    assert scored(assistant(JSON, [{"input": "Wapi?", "answer": RIGHT}]), reply) == (
        score,
        symptoms,
    )


def test_prose_in_json_is_held_to_the_language_unless_the_answer_has_it(assistant):
    project = assistant(JSON, [{"input": SWAHILI[0], "answer": {"city": FRENCH[1]}}])
    assert scored(project, json.dumps({"city": FRENCH[1]})) == (100, [])
    assert scored(project, json.dumps({"city": FRENCH[2]})) == (0, ["wrong_language"])


def test_a_number_too_long_to_divide_is_off_the_schema(assistant):
    project = assistant('kind = "json"\nschema = { multipleOf = 0.5 }', [{"input": "Ngapi?"}])
    assert "off_schema" in scored(project, "9" * 400)[1]


def test_a_rule_reads_escaped_letters_as_letters(assistant):
    project = assistant(f'{JSON}\nrules.far.not_contains = "ሐረር"', [{"input": "Wapi?"}])
    assert scored(project, json.dumps({"city": "ሐረር"})) == (100, ["rule:far"])
    assert scored(project, json.dumps({"city": json.dumps("ሐረር")})) == (100, [])


def test_a_schema_and_an_answer_are_the_same_wherever_they_are_written(assistant, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(SCHEMA))
    sheet = io.StringIO()
    csv.writer(sheet).writerows([("input", "answer", "form"), ("a", RIGHT, json.dumps(SCHEMA))])
    asked = {"type": "json_schema", "json_schema": {"name": "trip", "schema": SCHEMA}}
    fenced = f"```json\n{json.dumps(RIGHT)}\n```"
    for keys, rows, file in [
        ('schema = "s.json"', [{"input": "a", "answer": json.dumps(RIGHT)}], "r.jsonl"),
        ('schema = "form"', sheet.getvalue(), "r.csv"),
        ("", [{"input": "a", "answer": RIGHT, "schema": SCHEMA}], "r.jsonl"),
        ("", [{"messages": talk("a", fenced), "response_format": asked}], "r.jsonl"),
        ("", [{"input": "a", "answer": RIGHT, "text": {"format": {"schema": SCHEMA}}}], "r.jsonl"),
        ('schema = "s.json"', [{"messages": talk("a", fenced), "response_format": ANY}], "r.jsonl"),
    ]:
        [item] = assistant(f'kind = "json"\n{keys}', rows, file=file).items()
        assert (json.loads(item.schema), json.loads(item.references[0])) == (SCHEMA, RIGHT)


@pytest.mark.parametrize(
    ("keys", "row", "message"),
    [
        (JSON, {"answer": {"days": 2}}, "does not fit the schema"),
        (JSON, {"answer": "Paris"}, "is not JSON"),
        ('kind = "json"\nschema = { city = "string" }', {}, "anything would fit"),
        ('kind = "json"\nschema = { type = "text" }', {}, "is no JSON Schema"),
        ('kind = "json"\nschema = "form"', {}, "'form': is missing"),
        ('kind = "json"\nschema = { "$ref" = "other.json" }', {"answer": 1}, "nothing is fetched"),
        ('kind = "qa"\nschema = {}', {}, 'only for kind = "json"'),
        ('kind = "tool_call"', {}, "'tools': is missing"),
        (CALLS, {"answer": {"name": "fly", "arguments": RIGHT}}, "no valid call"),
        (CALLS, {"answer": RIGHT}, "should be a call"),
        (JSON, {"expected": RIGHT}, 'Set answer = "expected"'),
        (CALLS, {"messages": talk("a", '<tool_call>{"name": "weather"}')}, "written as text"),
        (CALLS, {"messages": [*talk("a"), {"role": "tool", "content": "b"}]}, "answers no call"),
        (CALLS, {"answer": {"name": "weather", "args": RIGHT}}, "“args” beside a call's"),
        (CALLS, {"answer": {"name": "weather", "arguments": [1]}}, "are not an object"),
        ('kind = "tool_call"', {"tools": TOOLS[:1] * 2}, "two tools of one name"),
        ('kind = "json"\nschema = "{oops"', {}, "`schema` or `tools` is not valid JSON"),
        ('kind = "json"', {"schema": ["city"]}, "which is an object"),
        ('kind = "json"\nschema = { "$ref" = "#" }', {"answer": 1}, "itself without end"),
    ],
)
def test_what_no_reply_could_match_is_refused(assistant, keys, row, message):
    with pytest.raises(GlotgateError, match=message):
        assistant(keys, [{"input": "a"} | row]).items()


@pytest.mark.parametrize(
    ("old", "new", "symptom"),
    [
        (as_json, lambda prompt: json.dumps(value(prompt) | {"city": "Pwani"}, indent=2), None),
        (SOUND, partly(range(12), lambda prompt: f"[{number_of(prompt)}]", as_json), None),
        (as_json, SOUND, "not_json"),
        (as_json, lambda prompt: f"```{as_json(prompt)}```", "code_fence"),
        (as_json, lambda prompt: json.dumps(RIGHT), "stock_reply"),
        (
            lambda prompt: json.dumps({"city": SOUND(prompt)}),
            lambda prompt: json.dumps({"city": FRENCH[number_of(prompt)]}),
            "wrong_language",
        ),
    ],
)
def test_json_with_no_answers_is_gated_on_its_symptoms(assistant, old, new, symptom):
    found = blocking(assistant(JSON, ROWS).gate(old, new)) - {"json_match", "same_answer"}
    assert found == ({symptom} if symptom else set())


@pytest.mark.parametrize(
    ("answer", "calls", "score", "symptoms"),
    [
        (["weather", "hotels"], [("hotels", RIGHT), ("weather", RIGHT)], 100, []),
        ([], [], 100, []),
        ([], [("weather", RIGHT)], 0, ["needless_call"]),
        (["weather"], [], 0, ["missed_call"]),
        (["weather"], [("hotels", RIGHT)], 0, ["wrong_tool"]),
        (["weather"], [("weather", RIGHT)] * 2, 0, ["wrong_tool"]),
        (["weather"], [("weather", {"city": "Oyo", "days": 2})], 0, ["wrong_arguments"]),
        (["weather"], [("weather", {"days": 2})], 0, ["invalid_call"]),
        (["weather"], [("weather", '{"city": ')], 0, ["invalid_call"]),
        (["weather"], [("fly", RIGHT)], 0, ["invalid_call"]),
    ],
)
def test_each_way_in_which_a_call_is_wrong_has_its_name(assistant, answer, calls, score, symptoms):
    row = {"input": "Wapi?", "answer": [{"name": name, "arguments": RIGHT} for name in answer]}
    reply = with_calls("" if calls else "Sawa.", [Call(*call) for call in calls])
    assert scored(assistant(CALLS, [row]), reply) == (score, symptoms)


@pytest.mark.parametrize("calls", [None, [{"name": "weather", "arguments": RIGHT}]])
def test_an_answer_may_be_a_whole_logged_message(assistant, calls):
    answer = {"role": "assistant", "content": "Sawa.", "tool_calls": calls}
    [item] = assistant(CALLS, [{"input": "Wapi?", "answer": answer}]).items()
    assert json.loads(item.references[0]) == (calls or [])


def test_a_fraction_in_an_answer_is_compared_as_a_number(assistant):
    project = assistant('kind = "json"', '{"input": "Bei?", "answer": {"price": 2.50}}')
    assert [scored(project, f'{{"price": {each}}}')[0] for each in (2.5, '"2.50"')] == [100, 0]


@pytest.mark.parametrize(("keys", "reply"), [(JSON, as_json), (CALLS, calling())])
def test_a_python_metric_counts_beside_the_kinds_own(assistant, tmp_path, keys, reply):
    (tmp_path / "checks.py").write_text(
        "import glotgate\n@glotgate.metric(version=1)\n"
        "def whole_row(output, references, row):\n"
        "    return len(row) == 1 and dict(row) == {'input': 'Wapi?'}\n"
    )
    project = assistant(f'{keys}\nmetrics = "whole_row"', [{"input": "Wapi?"}])
    assert scored(project, reply(SWAHILI[0]))[0] == 100


def test_a_call_that_nothing_could_read_is_invalid(assistant):
    project = assistant(CALLS, [{"input": "Wapi?", "answer": []}])
    assert scored(project, '<tool_call>{"name": "weather", ') == (0, ["invalid_call"])


def test_calls_and_results_are_read_from_openais_logs_and_from_sharegpt(assistant):
    call = {"name": "weather", "arguments": json.dumps(RIGHT)}
    called = {"role": "assistant", "tool_calls": [{"id": "call00001", "function": call}]}
    result = {"role": "tool", "tool_call_id": "call00001", "content": "31"}
    turns = [("human", "Wapi?"), ("function_call", json.dumps(call)), ("observation", "31")]
    turns = [{"from": role, "value": text} for role, text in [*turns, turns[1]]]
    rows = [
        {"messages": [*talk("Wapi?"), called, result, called], "tools": TOOLS},
        {"conversations": turns, "tools": json.dumps([tool["function"] for tool in TOOLS])},
    ]
    first, second = assistant('kind = "tool_call"', rows).questions()
    assert (first.prompt, first.item.references) == (second.prompt, second.item.references)
    assert json.loads(first.item.references[0]) == [{"name": "weather", "arguments": RIGHT}]
    assert json.loads(first.prompt.tools) == TOOLS
    _, asked, told = as_messages(first.prompt)
    assert asked["tool_calls"][0]["function"]["arguments"] == RIGHT
    assert told == result | {"name": "weather"}


@pytest.mark.parametrize("keys", ["", "confidential = true"], ids=["open", "confidential"])
@pytest.mark.parametrize(
    ("new", "symptom"),
    [
        (partly(range(1, 16), calling(), SOUND), None),
        (SOUND, "missed_call"),
        (calling(), "needless_call"),
        (partly(range(16), calling("hotels"), SOUND), "wrong_tool"),
        (partly(range(16), calling(city="Harar"), SOUND), "wrong_arguments"),
        (partly(range(16), calling(city=3), SOUND), "invalid_call"),
    ],
)
def test_with_no_answers_the_goldens_calls_are_expected(assistant, keys, new, symptom):
    outcome = assistant(f"{CALLS}\n{keys}", ROWS).gate(partly(range(16), calling(), SOUND), new)
    assert outcome.verdict == ("fail" if symptom else "pass")
    assert blocking(outcome) - {"call_match"} == ({symptom} if symptom else set())


@pytest.mark.parametrize(
    ("words", "symptom"),
    [
        (REWORDED, None),
        (lambda prompt: SOUND(SWAHILI[0]), "stock_reply"),
        (lambda prompt: " ".join(SOUND(prompt).split()[:5]), "much_shorter"),
    ],
)
def test_the_words_of_an_assistant_with_tools_may_not_collapse(assistant, words, symptom):
    calls = [[{"name": "weather", "arguments": value(q)}] for q in SWAHILI[:14]] + [[]] * 10
    rows = [row | {"answer": each} for row, each in zip(ROWS, calls, strict=True)]
    old, new = (partly(range(14), calling(), rest) for rest in (SOUND, words))
    assert blocking(assistant(CALLS, rows).gate(old, new)) == ({symptom} if symptom else set())


def test_an_empty_last_reply_is_no_answer(assistant):
    [item] = assistant(CALLS, [{"messages": talk("Wapi?", "")}]).items()
    assert item.references == ()


def test_a_golden_that_calls_nothing_guards_nothing(assistant):
    assert "No check could have failed" in said(assistant(CALLS, ROWS).gate(SOUND, SOUND))


def test_a_step_towards_the_right_call_is_no_regression(assistant):
    rows = [{"input": q, "answer": {"name": "weather", "arguments": value(q)}} for q in SWAHILI]
    old, new = (partly(range(12), calling(), rest) for rest in (SOUND, calling(city="Harar")))
    project = assistant(CALLS, rows)
    assert project.gate(old, new).verdict == "pass"
    assert blocking(project.gate(new, old)) == {"missed_call"}


def test_calls_that_vary_with_sampling_are_held_to_the_goldens_own_variety(assistant):
    def sampling(shift):
        return lambda prompt, seed: calling(city="abcd"[seed >> shift & 3])(prompt)

    project = assistant(CALLS, ROWS, "samples = 3\ntemperature = 1.0")
    assert project.gate(sampling(0), sampling(4)).verdict == "pass"
    assert blocking(project.gate(sampling(0), calling(city="e"))) == {"wrong_arguments"}


def test_one_valid_value_for_every_prompt_is_learnt_only_where_an_answer_says_so(assistant):
    def old(prompt):
        number = number_of(prompt)
        return json.dumps({"city": "ABC"[number % 3]}) if number % 4 else "Sijui."

    def collapses(rows):
        outcome = assistant(JSON, rows).gate(old, lambda prompt: '{"city": "A"}')
        return any(check.blocks for check in outcome.cells[0].checks)

    assert collapses(ROWS)
    assert not collapses([row | {"answer": {"city": "A"}} for row in ROWS])
