import math
import unicodedata

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.interface import Capability, Decoding, Prompt, Shot, TextRequest
from tests.models.endpoint.asking import ask, editing, likelihood
from tests.support.fake_server import arbitrary_logprob, words

QUESTION = Prompt("Say:")


def bits(before, *tokens):
    befores = [before + "".join(tokens[:at]) for at in range(len(tokens))]
    return [-logprob / math.log(2) for logprob in map(arbitrary_logprob, befores, tokens)]


def with_reference(backend, reference, prompt=QUESTION, budget=4):
    return ask(backend, [TextRequest(prompt, Decoding(budget), reference=reference)])[0]


def test_a_reference_is_joined_by_a_space_and_has_no_end_token(connect):
    backend = connect()
    answer = with_reference(backend, "ሰላም to you")
    assert answer.output == " ok"
    assert answer.likelihood.lengths == (3, 3, 4)
    assert answer.likelihood.bits == pytest.approx(bits("Say:", " ሰላም", " to", " you"))
    assert answer.likelihood.log_rank is None
    assert answer.likelihood == likelihood(backend, "ሰላም to you", QUESTION)


def test_a_text_by_itself_follows_bos(connect):
    backend = connect()
    assert backend.info.capabilities == {
        Capability.PLAIN_PROMPTS,
        Capability.CHOICES,
        Capability.LIKELIHOOD,
        Capability.BARE_LIKELIHOOD,
    }
    assert likelihood(backend, "one two").bits == pytest.approx(bits("", "one", " two"))
    assert likelihood(backend, "").bits == ()


@pytest.mark.parametrize(
    ("counted", "first_is_scored", "can"),
    [(True, True, True), (True, False, False), (False, False, False), (False, True, False)],
)
def test_a_text_by_itself_needs_its_first_token_scored_after_bos(
    server, connect, counted, first_is_scored, can
):
    def leave_bos_out(body, call):
        body["usage"]["prompt_tokens"] -= not counted
        if logprobs := body["choices"][0].get("logprobs"):
            del logprobs["tokens"][0], logprobs["token_logprobs"][0 if first_is_scored else 1]

    server.intercept = editing(server, leave_bos_out)
    backend = connect()
    assert Capability.LIKELIHOOD in backend.info.capabilities
    assert (Capability.BARE_LIKELIHOOD in backend.info.capabilities) == can
    if can:
        assert likelihood(backend, "one two").bits == pytest.approx(bits("", "one", " two"))
    else:
        with pytest.raises(GlotgateError, match="text with no prompt"):
            likelihood(backend, "one two")


@pytest.mark.parametrize(("echo", "chat"), [(False, False), (True, True)])
def test_a_server_with_no_log_probabilities_still_writes(server, connect, echo, chat):
    server.echo = echo
    backend, prompt = connect(), Prompt("Say:", chat=chat)
    assert (Capability.LIKELIHOOD in backend.info.capabilities) == echo
    answer = with_reference(backend, "one", prompt)
    assert (answer.output, answer.likelihood) == (" ok", None)
    with pytest.raises(GlotgateError, match="cannot be scored"):
        likelihood(backend, "one", prompt)


def test_a_reference_never_costs_the_prompt_a_shot(server, connect):
    server.listing = {"max_model_len": 12}
    backend, prompt = connect(), Prompt("Say:", (Shot("a b", "c"),) * 3)
    fitting, too_long = (with_reference(backend, text, prompt) for text in ("x", "x x x x x"))
    assert fitting.shots_dropped == too_long.shots_dropped == 1
    assert fitting.likelihood.bits == pytest.approx(bits(fitting.prompt, " x"))
    assert too_long.likelihood is None
    assert len(likelihood(backend, "x x x x x", prompt).bits) == 5


@pytest.mark.parametrize("prompt", [None, QUESTION])
def test_a_text_that_the_server_cut_is_not_scored(server, connect, prompt):
    server.listing, server.tokenize = {"max_model_len": None}, lambda text: words(text)[:20]
    with pytest.raises(GlotgateError, match="cut a prompt"):
        likelihood(connect(), "word " * 30, prompt)
    assert len(likelihood(connect(), "a word", prompt).bits) == 2


@pytest.mark.parametrize(
    ("text", "spelled", "lengths"),
    [
        ("ab cd", [" ", "ab", " cd"], (2, 3)),
        ("ሰላ x", [" ", "", "", "ሰ", "", "ላ", " x"], (1, 1, 2)),
        ("ሰላ x", [" \ufffd", "\ufffd", "\ufffd", " x"], (2, 2)),
        (unicodedata.normalize("NFD", "ọmọ mi"), [" ọm", "ọ", " mi"], (3, 2, 3)),
        ("ab cd", ["?", "?"], (5,)),
    ],
)
def test_pieces_cover_the_text_however_tokens_are_spelled(server, connect, text, spelled, lengths):
    backend = connect()
    server.tokenize = lambda sent: ["Say:", *spelled] if sent.endswith(text) else words(sent)
    scored = likelihood(backend, text, QUESTION)
    assert scored.lengths == lengths
    assert sum(scored.bits) == pytest.approx(sum(bits("Say:", *spelled)))


def test_text_that_the_tokenizer_does_not_know_is_not_cheap(server, connect):
    backend, spelled = connect(), [" one ", "<unk>", " two"]
    server.tokenize = lambda sent: ["Say:", *spelled] if "two" in sent else words(sent)
    scored = likelihood(backend, "one ሰላም two", QUESTION)
    assert scored.lengths == (4, 3, 4)
    assert sum(scored.bits) == pytest.approx(sum(bits("Say:", *spelled)) + 8 * len("ሰላም".encode()))


def test_the_fake_model_can_be_made_worse_at_one_text(server, connect):
    backend = connect()

    def totals():
        return [sum(likelihood(backend, text, QUESTION).bits) for text in ("a b c", "b a")]

    first, second = totals()
    server.bits_times = {"a b c": 1.5}
    assert totals() == pytest.approx([1.5 * first, second])
    server.bits_times = {"": 0.5}
    assert totals() == pytest.approx([first / 2, second / 2])
