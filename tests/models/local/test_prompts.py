from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glotgate.errors import GlotgateError
from glotgate.models import layout
from glotgate.models.interface import ChoiceRequest, Prompt, Shot, TokenCountRequest
from glotgate.models.local.vocabulary import Vocabulary
from tests.models.local.helpers import (
    ask,
    encoder_of,
    expected_logprobs,
    framing,
    on_both_paths,
    sentencepiece_tokenizer,
    writing,
)
from tests.models.local.solo import solo_logprob
from tests.support.tiny import CHAT_TEMPLATE, tiny_model, tiny_tokenizer

BOS, EOS = 0, 1
UNEVEN = ["a", "ሰላም ለዓለም። " * 20 + "?", "شنو سميتك؟", "नमस्ते दुनिया"]


@on_both_paths
def test_uneven_prompts_give_the_same_answers_in_any_batch_and_order(backend_of):
    backend = backend_of()
    choices = [ChoiceRequest(Prompt(text), ("A", "B", "ẹ̀kọ́")) for text in UNEVEN]
    for request, answer in zip(choices[::-1], ask(backend, *choices[::-1]), strict=True):
        expected = expected_logprobs(tiny_model(), request=request)
        assert list(answer.logprobs) == pytest.approx(expected, abs=1e-3)
    texts = [writing(text) for text in UNEVEN]
    assert ask(backend, *texts[::-1])[::-1] == [ask(backend, text)[0] for text in texts]


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("origin", ["none", "tokenizer", "template", "tokenizer and template"])
def test_a_prompt_has_one_bos_at_most_and_no_eos(origin, chat):
    tokenizer = framing(tiny_tokenizer(), "<s> $A </s>" if "tokenizer" in origin else "$A </s>")
    if "template" in origin:
        tokenizer.chat_template = "{{ bos_token }}" + CHAT_TEMPLATE
    encoder = encoder_of(tokenizer)
    [scored] = encoder.score_jobs([ChoiceRequest(Prompt("Hi", chat=chat), ("A",))])
    [written] = encoder.generate_jobs([writing("Hi", chat=chat)])
    has_bos = "tokenizer" in origin or (chat and "template" in origin)
    for tokens in (scored.job.context + scored.job.continuations[0], written.job.prompt):
        assert [at for at, token in enumerate(tokens) if token == BOS] == [0] * has_bos
        assert EOS not in tokens
    assert encoder.identity["bos"] == origin


def test_chat_choices_follow_the_header_with_no_space(backend_of):
    request = ChoiceRequest(Prompt("Q2", (Shot("Q1", "B"),), chat=True), ("A", "B"))
    [answer] = ask(backend_of(), request)
    header = "user:\nQ1<|end|>\nassistant:\nB<|end|>\nuser:\nQ2<|end|>\nassistant:"
    assert (answer.prompt, answer.choices) == (header + "\n", ("A", "B"))
    encode = tiny_tokenizer().encode
    expected = [solo_logprob(tiny_model(), encode(header), encode(f"\n{c}")) for c in "AB"]
    assert list(answer.logprobs) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "no chat template. Pass --no-chat"),
        ("{{ raise_exception('Roles must alternate') }}", "template failed: “Roles must"),
    ],
)
def test_a_missing_or_broken_template_stops_only_chat_prompts(template, message):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = template
    encoder = encoder_of(tokenizer)
    assert encoder.generate_jobs([writing("Hi")])[0].prompt == "Hi"
    with pytest.raises(GlotgateError, match=message):
        encoder.generate_jobs([writing("Hi", chat=True)])


def test_a_template_that_prints_the_date_always_gets_the_same_one():
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = "\n{{ strftime_now('%d %b %Y') if strftime_now is defined }}"
    [encoded] = encoder_of(tokenizer).generate_jobs([writing("Hi", chat=True)])
    assert encoded.prompt == "\n26 Jul 2024"


def test_choices_are_scored_from_before_a_token_that_spans_the_boundary(backend_of):
    tokenizer = tiny_tokenizer([("Ġ", "A"), (":", "ĠA")])
    [answer] = ask(backend_of(tokenizer=tokenizer), ChoiceRequest(Prompt("Say:"), ("A", "B")))
    rests = [tokenizer.encode(": A"), tokenizer.encode(": B")]
    assert list(map(len, rests)) == [1, 3]
    expected = [solo_logprob(tiny_model(), tokenizer.encode("Say"), rest) for rest in rests]
    assert list(answer.logprobs) == pytest.approx(expected, abs=1e-3)


def test_a_context_with_no_tokens_of_its_own_is_scored_after_bos():
    [encoded] = encoder_of(tiny_tokenizer()).score_jobs([ChoiceRequest(Prompt("\n"), ("A",))])
    assert encoded.job.context == (BOS,)
    assert encoded.job.continuations == (tuple(tiny_tokenizer().encode("\n A")),)


MERGING = tiny_tokenizer([("a", "a"), ("aa", "aa"), ("a", "b"), ("Ġ", "a"), ("b", "Ġa")])
VOCABULARIES = [Vocabulary(MERGING), Vocabulary(sentencepiece_tokenizer())]
RUNS = st.lists(st.tuples(st.sampled_from(["a", "b", " ", "ab", "ሰ"]), st.integers(1, 130)))


@given(RUNS, st.lists(st.text("ab ሰ", min_size=1, max_size=4), min_size=1, max_size=3))
def test_tokenising_only_the_tail_again_equals_tokenising_the_whole(runs, endings):
    context = "".join(piece * count for piece, count in runs)
    for vocabulary in VOCABULARIES:
        [(shared, rests)] = vocabulary.split([context], [endings])
        wholes = vocabulary.encode([context + ending for ending in endings])
        assert [shared + rest for rest in rests] == wholes
        assert all(rests)
        [alone] = vocabulary.encode([context])
        longer = alone[: len(shared) + 1]
        assert shared == alone or any(whole[:-1][: len(longer)] != longer for whole in wholes)


def test_a_long_context_is_tokenised_once_however_many_choices_it_has(monkeypatch):
    vocabulary, texts = Vocabulary(tiny_tokenizer()), []
    encode = vocabulary.encode
    monkeypatch.setattr(vocabulary, "encode", lambda batch: texts.extend(batch) or encode(batch))
    context = "Five shots and a question. " * 200
    vocabulary.split([context], [list("ABCDEFG")])
    assert sum(map(len, texts)) < 1.2 * len(context)


def test_whole_shots_are_dropped_and_counted(backend_of):
    backend = backend_of(tiny_model(max_position_embeddings=64))
    shots = tuple(Shot(f"ጥያቄ {number}", "አዎ") for number in range(5))
    prompt = Prompt("ጥያቄ?", shots)
    text = replace(writing("", max_new_tokens=30), prompt=prompt)
    scored, written = ask(backend, ChoiceRequest(prompt, ("አዎ", "አይ")), text)
    assert (scored.shots_dropped, written.shots_dropped) == (3, 4)
    assert scored.prompt == layout.as_text(Prompt("ጥያቄ?", shots[3:]))
    assert written.prompt == layout.as_text(Prompt("ጥያቄ?", shots[4:]))


@pytest.mark.parametrize(
    ("fits", "too_long"),
    [
        (writing("x" * 52), writing("x" * 53)),
        (writing("x", max_new_tokens=63), writing("x", max_new_tokens=64)),
        (ChoiceRequest(Prompt("x" * 63), ("A",)), ChoiceRequest(Prompt("x" * 64), ("A",))),
    ],
)
def test_what_cannot_fit_is_an_error_before_any_answer(backend_of, fits, too_long):
    backend = backend_of(tiny_model("gpt2", max_position_embeddings=64))
    assert ask(backend, fits)[0].prompt == fits.prompt.text
    with pytest.raises(GlotgateError, match="takes 65 tokens, but the model's window is 64"):
        next(backend.stream([fits, too_long]))


def test_token_counts_leave_out_special_tokens(backend_of):
    backend = backend_of(tokenizer=framing(tiny_tokenizer(), "<s> $A </s>"))
    counts = ask(backend, TokenCountRequest("ሰላም"), TokenCountRequest(""))
    assert [count.tokens for count in counts] == [9, 0]


def test_a_draft_is_tokenised_as_it_follows_the_prompt_and_then_ends():
    tokenizer = sentencepiece_tokenizer()
    tokenizer.chat_template = CHAT_TEMPLATE
    requests = [
        writing("a:", draft="b a", stop=("\n", "x")),
        writing("a:", draft=" b"),
        writing("a:", draft="", chat=True),
        writing("a:"),
    ]
    drafts = [each.job.draft for each in encoder_of(tokenizer).generate_jobs(requests)]
    assert list(map(tokenizer.convert_ids_to_tokens, map(list, drafts))) == [
        ["b", "▁a", "<0x0A>"],
        ["▁b", "</s>"],
        ["<|end|>"],
        [],
    ]
