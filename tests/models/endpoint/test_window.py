import pytest

from glotgate.errors import GlotgateError
from glotgate.models.endpoint.failures import TooLongError, failure
from glotgate.models.interface import Shot
from tests.models.endpoint.asking import choose, editing, write
from tests.support.fake_server import words

# Ten tokens each.
SHOTS = tuple(Shot(f"shot{number}" + " something-long" * 8, "done") for number in range(5))
UNLISTED_WINDOW = {"max_model_len": None}


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("listing", [{}, UNLISTED_WINDOW])
def test_the_first_shots_are_dropped_and_counted(server, connect, chat, listing):
    server.window, server.listing = 40, listing
    answer = write(connect(), shots=SHOTS, chat=chat, max_new_tokens=10)
    assert answer.shots_dropped == 3
    assert [f"shot{number}" in answer.prompt for number in (2, 3, 4)] == [False, True, True]


def test_every_choice_follows_the_same_shots(server, connect):
    server.window = 35
    backend, choices = connect(), ("yes", "not at all really")
    answer = choose(backend, choices=choices, shots=SHOTS)
    assert answer.shots_dropped == 3
    assert answer.logprobs == choose(backend, choices=choices, shots=SHOTS[3:]).logprobs


def test_a_prompt_that_cannot_fit_is_an_error(server, connect):
    server.window = 40
    with pytest.raises(GlotgateError, match=r"even without shots.*maximum context length is 40"):
        write(connect(), shots=SHOTS, max_new_tokens=39)


def test_a_listed_window_holds_though_the_server_does_not_enforce_it(server, connect):
    server.listing = {"max_model_len": 40}
    assert write(connect(), shots=SHOTS, max_new_tokens=10).shots_dropped == 3


def test_an_output_that_the_window_ended_is_not_kept(server, connect):
    def run_out_of_room(body, call):
        if body["usage"]["prompt_tokens"] > 40:
            body["choices"][0]["finish_reason"] = "length"

    server.intercept = editing(server, run_out_of_room)
    answer = write(connect(), shots=SHOTS, max_new_tokens=10)
    assert (answer.shots_dropped, answer.cut_off) == (2, False)


@pytest.mark.parametrize("chat", [False, True])
def test_a_server_that_cuts_prompts_silently_is_found_out(server, connect, chat):
    server.listing, server.tokenize = UNLISTED_WINDOW, lambda text: words(text)[-45:]
    backend = connect()
    with pytest.raises(GlotgateError, match="cuts long prompts to about 46 tokens"):
        write(backend, shots=SHOTS, chat=chat)
    assert write(backend, shots=SHOTS[1:], chat=chat).output == " ok"
    with pytest.raises(GlotgateError, match="cuts long prompts"):
        write(backend, "something-long " * 50, chat=chat)


@pytest.mark.parametrize("kept", [slice(-45, None), slice(45)], ids=["end", "start"])
def test_choices_are_not_scored_on_a_cut_prompt(server, connect, kept):
    server.listing, server.tokenize = UNLISTED_WINDOW, lambda text: words(text)[kept]
    assert choose(connect(), shots=SHOTS).shots_dropped == 1


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 16384 tokens. However, you requested 122946",
        "The input (281421 tokens) is longer than the model's context length (204800 tokens)",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 17",
        "Input validation error: `inputs` must have less than 1024 tokens. Given: 2545",
        "prompt is too long: 150000 tokens > 128000 maximum",
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
    ],
)
def test_how_servers_say_that_a_prompt_is_too_long(message):
    assert isinstance(failure(400, message, None), TooLongError)
    assert not isinstance(failure(429, message, None), TooLongError)
