"""System prompts, template settings and thinking. The templates here are model-written."""

from dataclasses import replace

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.chat_template import ChatTemplate
from glotgate.models.interface import ChoiceRequest, LikelihoodRequest, Prompt, Shot, Turn
from glotgate.models.stopping import NO_ROOM_TO_THINK
from tests.models.local.helpers import ask, assert_rated_as, encoder_of, reciting, writing
from tests.models.local.solo import solo_logprob, solo_ratings
from tests.support.tiny import CHAT_TEMPLATE, tiny_model, tiny_tokenizer

TURNS = "{% for m in messages %}{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"
OPENS_THINKING = TURNS + (
    "{% set enable_thinking = enable_thinking | default(true) %}"
    "{% if add_generation_prompt %}assistant:<think>{{ '\\n' }}"
    "{% if not enable_thinking %}{{ '\\n</think>\\n\\n' }}{% endif %}{% endif %}"
)
OPENS_ITS_OWN = TURNS.replace("m.content", "m.content.split('</think>')[-1]") + "assistant:"
HAS_A_SWITCH = TURNS + "assistant:{{ '<think></think>' if enable_thinking is false }}"
HARMONY = (
    "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}"
    "{{ '</s>' if m.role == 'assistant' else '<|end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
THINKS = NO_ROOM_TO_THINK + 1
HARMONY_TOKENS = ["<|start|>", "<|channel|>", "<|message|>"]
# With markers that no table of ours holds.
PONDERING = {
    "start_anchor": "assistant:",
    "fields": {"thinking": {"open": "<ponder>", "close": "</ponder>"}, "content": {}},
}


def chat_tokenizer(template, special=(), response_template=None):
    tokenizer = tiny_tokenizer([("Ċ", "Ċ")])
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.chat_template, tokenizer.response_template = template, response_template
    return tokenizer


def sent(template, **parts):
    request = replace(
        writing("", max_new_tokens=THINKS), prompt=Prompt("Q", **{"chat": True} | parts)
    )
    return encoder_of(chat_tokenizer(template)).generate_jobs([request])[0].prompt


def test_the_system_prompt_the_shots_and_the_history_come_in_that_order():
    history = (Turn("user", "H1"), Turn("assistant", "H2"))
    text = sent(TURNS, system="Be brief.", shots=(Shot("S1", "S2"),), history=history)
    turns = ["system:Be brief.", "user:S1", "assistant:S2", "user:H1", "assistant:H2", "user:Q"]
    assert text.split("<|end|>")[:-1] == turns


def test_a_template_may_rewrite_the_system_prompt():
    template = TURNS.replace("m.content", "m.content | replace('/no_think', '') | trim")
    assert sent(template, system="Be brief. /no_think").startswith("system:Be brief.<|end|>")


def test_template_kwargs_reach_the_template():
    template = "{% generation %}{% endgeneration %}" + OPENS_THINKING
    assert sent(template).endswith("<think>\n")
    assert sent(template, template_kwargs=(("enable_thinking", False),)).endswith("</think>\n\n")


@pytest.mark.parametrize(
    ("template", "parts", "message"),
    [
        (
            TURNS.replace("in messages", "in messages if m.role != 'system'"),
            {"system": "Q"},
            "drops a system message",
        ),
        ("{{ messages[-1].content }}", {"history": (Turn("user", "Q"),)}, "drops a user message"),
        (
            "{{ raise_exception('No system role') if messages[0].role == 'system' }}",
            {"system": "Hi"},
            "with a system prompt: “No system role",
        ),
        (OPENS_THINKING, {"template_kwargs": (("thinking", False),)}, "reads: enable_thinking"),
        (TURNS, {"template_kwargs": (("m", 1),)}, "never reads"),
        (TURNS, {"template_kwargs": (("tokenize", True),)}, "transformers' own"),
        (TURNS, {"template_kwargs": (("messages", "x"),)}, "transformers' own"),
        (
            CHAT_TEMPLATE,
            {"template_kwargs": (("add_generation_prompt", False),)},
            "transformers' own",
        ),
        (TURNS, {"system": "Hi", "chat": False}, "asked in plain text"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(template, parts, message):
    with pytest.raises(GlotgateError, match=message):
        sent(template, **parts)


@pytest.mark.parametrize(
    ("tokenizer", "ending"),
    [
        (chat_tokenizer(OPENS_THINKING, ["<think>", "</think>"]), "<think>\n\n</think>\n\n"),
        (chat_tokenizer(HARMONY, HARMONY_TOKENS), "assistant<|channel|>final<|message|>"),
        (chat_tokenizer(TURNS + "assistant:<ponder>", [], PONDERING), "<ponder></ponder>"),
        (chat_tokenizer(OPENS_ITS_OWN), "assistant:<think>\n\n</think>\n\n"),
        (chat_tokenizer(HAS_A_SWITCH), "assistant:<think></think>"),
        (chat_tokenizer(TURNS + "assistant:<x:think>"), "assistant:<x:think></x:think>"),
    ],
    ids=["think", "harmony", "response template", "its own", "a switch", "another tag"],
)
def test_nothing_is_scored_where_a_model_would_think(backend_of, tokenizer, ending):
    backend = backend_of(tokenizer=tokenizer)
    request = replace(writing("Q", chat=True), reference="AB")
    scored, rated, written = ask(
        backend,
        ChoiceRequest(request.prompt, ("A", "B")),
        LikelihoodRequest("AB", request.prompt),
        request,
    )
    assert scored.prompt.endswith(ending)
    assert written.prompt == scored.prompt
    [roomy] = backend._encoder.generate_jobs([writing("Q", chat=True, max_new_tokens=THINKS)])
    assert not roomy.prompt.endswith(ending)
    context, (a, b) = tokenizer.encode(scored.prompt), tokenizer.encode("AB")
    odds = solo_logprob(tiny_model(), context, [a]) - solo_logprob(tiny_model(), context, [b])
    assert scored.logprobs[0] - scored.logprobs[1] == pytest.approx(odds, abs=1e-3)
    for likelihood in (rated, written.likelihood):
        assert_rated_as(likelihood, solo_ratings(tiny_model(), context, [a, b]))


@pytest.mark.parametrize(
    ("tokenizer", "generated"),
    [
        (
            chat_tokenizer(HARMONY, HARMONY_TOKENS),
            "<|channel|>analysis<|message|>B\nno<|end|><|start|>assistant<|channel|>final<|message|>",
        ),
        (
            chat_tokenizer(CHAT_TEMPLATE, ["<|channel>", "<channel|>"]),
            "<|channel>thought\nB\nno<channel|>",
        ),
        (chat_tokenizer(OPENS_THINKING, ["<think>", "</think>"]), "B\nno\n</think>\n\n"),
        (
            chat_tokenizer(TURNS + "assistant:", ["<ponder>", "</ponder>"], PONDERING),
            "<ponder>B\nno</ponder>\n",
        ),
        (chat_tokenizer(TURNS + "assistant:<ponder>", [], PONDERING), "B\nno</ponder>"),
        (chat_tokenizer(OPENS_THINKING, [], PONDERING), "B\nno</think>"),
    ],
    ids=["harmony", "gemma 4", "think", "parsed", "parsed and opened", "unknown to the parser"],
)
def test_an_output_ends_at_the_first_stop_after_its_thinking(tokenizer, generated):
    encoder, request = (
        encoder_of(tokenizer),
        writing("Q", chat=True, stop=("\n",), max_new_tokens=THINKS),
    )
    [encoded] = encoder.generate_jobs([request])
    reader = encoder.reader(request, encoded.prompt)
    tokens = tokenizer.encode(f"{generated}C\n")
    finished = [reader.is_finished(tokens[: at + 1]) for at in range(len(tokens))]
    assert finished.index(True) == len(tokens) - 1
    assert reader.read(tokens) == ("C", True, False)
    assert reader.read(tokenizer.encode(generated.partition("no")[0])) == ("", False, True)


@pytest.mark.parametrize("template", [HAS_A_SWITCH, OPENS_THINKING])
def test_a_suite_that_turns_thinking_on_is_still_scored_at_the_answer(template):
    prompt = Prompt("Q", chat=True, template_kwargs=(("enable_thinking", True),))
    [scored] = encoder_of(chat_tokenizer(template)).score_jobs([ChoiceRequest(prompt, ("A",))])
    assert scored.prompt.rstrip().endswith("</think>")
    assert scored.prompt.count("<think>") == 1


def test_a_suite_that_turns_thinking_on_has_it_with_any_budget(backend_of):
    prompt = Prompt("Q", chat=True, template_kwargs=(("enable_thinking", True),))
    backend = backend_of(tokenizer=chat_tokenizer(OPENS_THINKING))
    request = replace(writing(""), prompt=prompt, reference="AB")
    written, rated = ask(backend, request, LikelihoodRequest("AB", prompt))
    assert written.prompt.endswith("<think>\n")
    assert written.likelihood == rated


@pytest.mark.parametrize("template", [TURNS, OPENS_ITS_OWN + "</think>", CHAT_TEMPLATE])
def test_nothing_is_added_for_a_model_that_would_not_think(template):
    from_source = ChatTemplate.of_source(template, {"eos_token": "</s>"})
    assert from_source.render(Prompt("Q", chat=True), scoring=True) == sent(template)


def test_a_template_that_is_not_jinja_is_named():
    with pytest.raises(GlotgateError, match="chat template failed"):
        sent("{% broken", template_kwargs=(("thinks", True),))


def test_no_choice_is_scored_inside_a_thought_that_cannot_be_closed():
    fields = {"thinking": {"open": "<ponder>", "close_pattern": "</p.*>"}, "content": {}}
    tokenizer = chat_tokenizer(TURNS + "<ponder>", [], PONDERING | {"fields": fields})
    with pytest.raises(GlotgateError, match="no text to close it with"):
        encoder_of(tokenizer).score_jobs([ChoiceRequest(Prompt("Q", chat=True), ("A",))])


def test_a_response_template_plays_no_part_in_a_plain_prompt():
    tokenizer = chat_tokenizer(TURNS, [], PONDERING)
    encoder, prompt = encoder_of(tokenizer), "Is <ponder> a tag?"
    assert encoder.reader(writing(prompt), prompt).read(tokenizer.encode("yes")).answer == "yes"
    assert encoder.score_jobs([ChoiceRequest(Prompt(prompt), ("A",))])[0].prompt == prompt


@pytest.mark.parametrize(
    ("recited", "budget", "expected"),
    [
        ("<think>abc", 3, ("", True, True)),
        ("<think>a</think>bc", 4, ("b", True, False)),
        ("<think>a</s>", 9, ("", False, False)),
    ],
)
def test_an_output_that_runs_out_while_thinking_says_so(backend_of, recited, budget, expected):
    tokenizer = chat_tokenizer(TURNS, ["<think>", "</think>"])
    backend = backend_of(reciting(tokenizer.encode(f"?{recited}")), tokenizer)
    [answer] = ask(backend, writing("?", max_new_tokens=budget))
    assert (answer.output, answer.cut_off, answer.cut_off_thinking) == expected
