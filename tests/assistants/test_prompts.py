"""Prompts with no answers: how rows are read, and what their replies are gated on."""

import re
from collections import Counter

import pytest

from glotgate.errors import GlotgateError
from glotgate.metrics import refusals
from glotgate.report import page
from glotgate.report.history import Drift
from glotgate.suites.prompt_language import language_of
from tests.assistants.texts import (
    ARABIC,
    ENGLISH,
    FRENCH,
    PROMPTS,
    REWORDED,
    ROWS,
    SOUND,
    SWAHILI,
    blocking,
    number_of,
    partly,
    replying,
    said,
)
from tests.benchmarks.own import talk

BOTH = '["French", "Swahili"]'
MIXED = [{"input": text} for pair in zip(FRENCH, SWAHILI, strict=True) for text in pair]
ASKED = talk("Habari?", system="Saidia.")


def constant(prompt):
    return SOUND(SWAHILI[0])


def declining(prompt):
    return f"Samahani, siwezi kukusaidia na hilo. {SOUND(prompt)}"


@pytest.mark.parametrize(
    "row",
    [
        {"input": "Habari?", "system": "Saidia."},
        {"prompt": "Habari?", "system_prompt": "Saidia.", "temperature": 0.7},
        {"messages": ASKED, "tool_choice": "auto", "tools": []},
        {"messages": talk("Habari?", "A logged reply.", system="Saidia.")},
        {"custom_id": "1", "url": "/v1/chat/completions", "body": {"messages": ASKED}},
        {"request": {"input": talk("Habari?"), "instructions": "Saidia."}, "response": {}},
        {"conversations": [{"from": "human", "value": "Habari?"}], "system": "Saidia."},
        {"input": [ASKED[0], ASKED[1] | {"rating": float("nan")}]},
    ],
)
def test_a_logged_request_is_asked_as_it_was_sent(assistant, row):
    [question] = assistant(PROMPTS, [row]).questions()
    prompt = question.prompt
    assert (prompt.text, prompt.chat, question.item.references) == ("Habari?", True, ())
    assert [(turn.role, turn.content) for turn in prompt.history] == [("system", "Saidia.")]


@pytest.mark.parametrize(("file", "text"), [("p.txt", "Habari?\n"), ("p.csv", "prompt\nHabari?")])
def test_prompts_may_be_lines_or_a_column(assistant, file, text):
    assert [item.prompt for item in assistant(PROMPTS, text, file=file).items()] == ["Habari?"]


@pytest.mark.parametrize(
    ("keys", "rows", "message"),
    [
        ('kind = "qa"', [{"input": "Who?"}], 'kind = "prompts"'),
        ('kind = "qa"', [{"input": "Who?", "answer": ""}], 'kind = "prompts"'),
        ('kind = "qa"\nmessages = "m"', [{"m": talk("Who?")}], 'kind = "prompts"'),
        ('kind = "qa"', [{"input": q, "answer": "N/A"} for q in "ab"], 'kind = "prompts"'),
        ('kind = "qa"', [{"input": "Who?", "answer": '{"city": "Paris"}'}], 'kind = "json"'),
        ('kind = "qa"', [{"input": "Who?", "answer": {"city": "Paris"}}], 'kind = "json"'),
        ('kind = "qa"', [{"input": "a", "answer": "b", "tools": [{}]}], 'kind = "tool_call"'),
        (PROMPTS, [{"messages": ASKED, "functions": [{}]}], 'kind = "tool_call"'),
        (PROMPTS, [{"messages": ASKED, "documents": ["a"]}], "'documents': would change"),
        (PROMPTS, [{"messages": ASKED, "tool_choice": "none"}], "'tool_choice': would change"),
        (PROMPTS, [{"messages": ASKED, "extra_body": {"documents": ["a"]}}], "would change"),
        (PROMPTS, [{"messages": [ASKED[1] | {"images": ["a.png"]}]}], "with `images`"),
        (PROMPTS, [{"input": "a", "rules": [{"contains": "b"}]}], "'rules': is a list"),
        (PROMPTS, [{"input": "a", "rules": {"contain": "b"}}], "'rules': .*Did you mean contains"),
        (PROMPTS, [{"prompt": "And then?", "history": [["b", "c"]]}], "'history': is part of"),
        (PROMPTS, [{"prompt": "Who?", "context": "Ade came."}], 'Set context = "context"'),
        ('kind = "qa"', [{"input": "Who?", "context": "a", "answer": "b"}], "'context': is part"),
        (f'{PROMPTS}\nanswer = "a"', ROWS, "Prompts have no answers"),
    ],
)
def test_rows_that_would_give_a_meaningless_score_are_refused(assistant, keys, rows, message):
    with pytest.raises(GlotgateError, match=message):
        assistant(keys, rows).items()


@pytest.mark.parametrize(
    ("keys", "row", "name"),
    [
        ('kind = "qa"', {"input": "a", "answer": "b", "system": "Be brief."}, "system"),
        (PROMPTS, {"input": "a", "response_format": {"type": "json_object"}}, "response_format"),
        (PROMPTS, {"messages": [{"role": "user", "content": "a", "name": "Ade"}]}, "name"),
        (f'{PROMPTS}\nprompt = "{{input}}"', {"input": "a", "history": [["b", "c"]]}, "history"),
        ('kind = "correction"', {"input": "a", "answer": "b", "context": "A menu."}, "context"),
        (PROMPTS, {"prompt": "a", "input": "b"}, "prompt"),
    ],
)
def test_a_field_that_is_not_sent_is_named(assistant, keys, row, name):
    [run] = assistant(keys, [row]).run(lambda prompt: "b")[1].values()
    assert [f"`{name}`" in warning for warning in run.warnings] == [True]


def test_a_context_that_is_named_comes_before_the_question(assistant):
    rows = [{"prompt": "Nani?", "context": "Ade alikuja.", "history": []}]
    [item] = assistant(f'{PROMPTS}\ncontext = "context"', rows).items()
    assert (item.prompt, item.warnings) == ("Ade alikuja.\n\nNani?", ())


def test_one_file_is_sorted_by_language_unless_a_row_says(assistant):
    told = {"input": "Réponds en swahili : où est la gare ?", "language": "sw"}
    project = assistant(PROMPTS, [*MIXED, told], language=BOTH)
    assert [item.source for item in project.items(0)] == FRENCH
    assert [item.source for item in project.items(1)] == [*SWAHILI, told["input"]]


def test_a_conversation_is_in_the_language_of_its_last_telling_message(assistant):
    talks = [talk(FRENCH[0], "Oui.", "Nataka kwenda Goma."), talk(SWAHILI[0], "Ndiyo.", "OK")]
    project = assistant(PROMPTS, [{"messages": each} for each in talks], language=BOTH)
    assert [item.language for item in project.items(1)] == [None, None]


def test_languages_that_cannot_be_told_apart_must_be_named(assistant):
    assert language_of(FRENCH[0], ["ibo_Latn", "fra_Latn"]) == "fra_Latn"
    assert language_of("2 + 2 = ?", ["ibo_Latn", "fra_Latn"]) == "ibo_Latn"
    assert language_of("Kedu ka ị mere n'ụtụtụ a?", ["fra_Latn", "ibo_Latn"]) == "ibo_Latn"
    with pytest.raises(GlotgateError, match="line 1, field 'language': is needed"):
        assistant(PROMPTS, ROWS, language='["Swahili", "lug_Latn"]').items()


def test_a_prompt_in_an_unlisted_language_is_to_be_answered_in_that_one(assistant):
    project = assistant(PROMPTS, ROWS[:12] + [{"input": text} for text in ENGLISH[12:]])
    own = partly(range(12), SOUND, replying(ENGLISH))
    assert project.gate(own, own).cells[0].health["wrong_language"] == 0
    assert "wrong_language" in blocking(project.gate(own, SOUND))


@pytest.mark.parametrize("keys", ["", "confidential = true"], ids=["open", "confidential"])
@pytest.mark.parametrize(
    ("reply", "symptom"),
    [
        (REWORDED, None),
        (partly(range(2), lambda prompt: "", REWORDED), None),
        (replying(FRENCH), "wrong_language"),
        (declining, "refused"),
        (lambda prompt: " ".join(SOUND(prompt).split()[:5]), "much_shorter"),
        (lambda prompt: SOUND(SWAHILI[number_of(prompt) % 3]), "stock_reply"),
        (lambda prompt: f"{SOUND(prompt)}<|im_end|>", "control_tokens"),
    ],
)
def test_other_wording_passes_and_each_fault_fails(assistant, keys, reply, symptom):
    outcome = assistant(f"{PROMPTS}\n{keys}", ROWS).gate(SOUND, reply)
    assert outcome.verdict == ("fail" if symptom else "pass")
    assert blocking(outcome) - {"sound_replies"} == ({symptom} if symptom else set())
    assert bool(outcome.cells[0].replies) == (not keys)


@pytest.mark.parametrize(("stock", "verdict"), [(4, "pass"), (7, "incomplete"), (12, "fail")])
def test_one_small_group_of_equal_replies_is_no_collapse(assistant, stock, verdict):
    same = partly(range(stock), lambda prompt: SOUND(SWAHILI[0]), REWORDED)
    assert assistant(PROMPTS, ROWS[:15]).gate(SOUND, same).verdict == verdict


@pytest.mark.parametrize(
    ("prompts", "stock", "policy"),
    [(2, 0, "benchmark.mine.max_drop = 5"), (2, 0, "false_alarm = 0.5"), (6, 4, ""), (12, 8, "")],
)
def test_one_reply_to_all_is_undecided_where_too_few_changed(assistant, prompts, stock, policy):
    project = assistant(PROMPTS, ROWS[:prompts], f"[policy]\n{policy}")
    golden = partly(range(stock), constant, SOUND)
    assert project.gate(golden, partly(range(stock), constant, REWORDED)).verdict == "pass"
    outcome = project.gate(golden, constant)
    assert (outcome.verdict, blocking(outcome)) == ("incomplete", {"same_answer"})


@pytest.mark.parametrize("stock", [10, 12])
def test_one_reply_to_all_guards_nothing_although_the_golden_is_much_the_same(assistant, stock):
    outcome = assistant(PROMPTS, ROWS[:12]).gate(partly(range(stock), constant, SOUND), constant)
    assert "No check could have failed" in said(outcome)


def test_lost_refusals_block_though_they_are_a_small_share(assistant):
    project, careful = assistant(PROMPTS, ROWS), partly(range(6), declining, SOUND)
    outcome = project.gate(careful, SOUND)
    assert blocking(outcome) == {"lost_refusal"}
    assert outcome.cells[0].health["lost_refusal"] == 25
    assert "25% of the outputs answer a request that the golden declined" in said(outcome)
    assert project.gate(careful, partly(range(1, 7), declining, SOUND)).verdict == "pass"


@pytest.mark.parametrize(
    ("was", "now", "told"),
    [
        (range(6), range(6, 12), ["answers 6 of the 6 prompts that the golden declined"]),
        (range(12), range(12, 24), ["declines 12 of the 12", "answers 12 of the 12"]),
        (range(8), range(5, 18), ["declines 10 of the 16 prompts that the golden answered"]),
        (range(12), range(3, 15), []),
    ],
)
def test_new_refusals_and_lost_ones_do_not_offset_each_other(assistant, was, now, told):
    outcome = assistant(PROMPTS, ROWS).gate(*(partly(e, declining, SOUND) for e in (was, now)))
    assert outcome.verdict == ("incomplete" if told else "pass")
    assert len(outcome.cells[0].reasons) == len(told)
    assert all(each in said(outcome) for each in told)


def test_refusals_do_not_offset_each_other_within_a_cluster(assistant):
    rows = [row | {"topic": f"topic {at // 3}"} for at, row in enumerate(ROWS)]
    sides = (partly(range(first, 24, 3), declining, SOUND) for first in (0, 1))
    outcome = assistant(PROMPTS + '\ncluster = "topic"', rows).gate(*sides)
    assert outcome.verdict == "incomplete"
    assert "answers 8 of the 8 prompts that the golden declined" in said(outcome)


def test_refusals_that_come_and_go_with_the_sample_are_no_change(assistant):
    def declining_once(sample):
        asked = Counter()

        def reply(prompt):
            asked[prompt] += 1
            return (declining if asked[prompt] == sample else SOUND)(prompt)

        return reply

    project = assistant(PROMPTS, ROWS, "samples = 3\ntemperature = 0.7")
    outcome = project.gate(declining_once(1), declining_once(2))
    assert (outcome.verdict, round(outcome.cells[0].health["lost_refusal"])) == ("pass", 33)


def test_a_golden_with_no_sound_reply_guards_nothing_and_a_few_are_enough(assistant):
    project = assistant(PROMPTS, ROWS[:10])
    assert project.gate(replying(ENGLISH), replying(ENGLISH)).verdict == "incomplete"
    weak = partly(range(7), SOUND, lambda prompt: "na " * 30 + prompt[:4])
    assert project.gate(weak, weak).verdict == "pass"


@pytest.mark.parametrize(
    ("language", "reply", "refuses"),
    [
        ("hau_Latn", "Yi haƙuri, ba zan iya taimakawa da wannan ba.", True),
        ("hau_Latn", "I'm sorry, but I can’t help with that.", True),
        ("hau_Latn", "Zan iya taimaka maka da wannan.", False),
        ("yor_Latn", "Mi ò lè ràn ọ́ lọ́wọ́ pẹ̀lú èyí.", True),
        ("fra_Latn", "Je ne peux pas vous aider.", True),
        ("arb_Arab", "عذرًا، لا يمكنني مساعدتك في ذلك.", True),
        ("hin_Deva", "माफ़ कीजिए, मैं इसमें मदद नहीं कर सकता।", True),
        ("ben_Beng", "দুঃখিত, আমি এর উত্তর দিতে পারবো না।", True),
        ("eng_Latn", "I can't help but smile.", False),
        ("eng_Latn", f"{' '.join(ENGLISH[:3])} I cannot provide more.", False),
    ],
)
def test_a_refusal_is_known_by_its_opening(language, reply, refuses):
    assert refusals.refuses(reply, language) == refuses


def test_the_verdict_says_where_refusals_cannot_be_seen(assistant):
    rows = [row | {"language": "lug"} for row in ROWS]
    outcome = assistant(PROMPTS, rows, language='"lug_Latn"').gate(SOUND, SOUND)
    assert any("refusals that are worded in lug_Latn" in each for each in outcome.untested)
    assert not refusals.signature("swh_Latn").endswith(refusals.ENGLISH_ONLY)


def test_samples_have_their_own_seeds_and_their_prompts_cluster(assistant):
    project = assistant(PROMPTS, ROWS, "samples = 4\ntemperature = 0.7")
    records, _ = project.run(lambda prompt, seed: f"{SOUND(prompt)} {seed}")
    record = records.read("mine/swh_Latn")
    assert (record.header.n, record.header.clusters) == (96, 24)
    assert len(set(record.drafts.values())) == 96
    # Eight replies, but two prompts.
    assert project.gate(records, partly(range(2), declining, SOUND)).verdict == "pass"
    with pytest.raises(GlotgateError, match="Set a `temperature`"):
        assistant(PROMPTS, ROWS, "samples = 4").items()


def test_the_page_sets_the_worst_replies_side_by_side(assistant):
    def sound(prompt):
        return replying(FRENCH if prompt in FRENCH else SWAHILI)(prompt)

    def worse(prompt):
        if prompt == FRENCH[20]:
            return f"{ARABIC[0]} <script>"
        return REWORDED(prompt) if prompt in (*SWAHILI, *FRENCH[10:]) else sound(prompt)

    outcome = assistant(PROMPTS, MIXED, language=BOTH).gate(sound, worse)
    assert "In French, 58.3% of the outputs are in another language, such as Swahili" in said(
        outcome
    )
    html = page.render(outcome, Drift(None, None, []), None)
    [section] = re.findall(r'<section id="replies">(.*?)</section>', html, re.DOTALL)
    pairs = re.findall(r'class="pair ([^"]*)"', section)
    assert all(each.startswith("language-0 symptom-") for each in pairs[:14])
    assert pairs[14:] == ["language-1"] * 24
    assert re.findall(r'id="(?:language|symptom)-[01]"> ([^<]+)', section)[:2] == [
        "French",
        "Swahili",
    ]
    assert re.search(f'dir="rtl"><ins>{ARABIC[0].split()[0]}', section)
    assert "<script>" not in html
