"""vLLM's routes, scripted after its source, in front of a real model."""

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.interface import Capability, ChoiceRequest, Prompt, Shot
from tests.models.endpoint.asking import ask, choose, editing, likelihood, write
from tests.models.endpoint.parity import CHATS, PLAIN, assert_as_local, choices_after, texts_after
from tests.support.fake_server import Reply
from tests.support.fake_vllm import FakeVllm
from tests.support.tiny_gguf import TEMPLATE, tiny_pair


@pytest.fixture
def server():
    with FakeVllm() as fake:
        yield fake


@pytest.fixture
def checkpoint(server, tmp_path):
    """Puts a real model and tokenizer behind the server."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = tiny_pair(tmp_path, template=TEMPLATE.partition("\n")[2]).checkpoint
    model = AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)

    @torch.no_grad()
    def rows(tokens):
        table = model(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1)
        own = table.gather(1, torch.tensor(tokens[1:])[:, None])
        return list(zip(own[:, 0].tolist(), (table >= own).sum(1).tolist(), strict=True))

    server.rows, server.decode = rows, tokenizer.decode
    server.encode = lambda text, special: tokenizer.encode(text, add_special_tokens=special)
    server.render = lambda messages, **_: tokenizer.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True
    )
    return folder


def test_choices_likelihoods_and_ranks_equal_a_local_runs(connect, checkpoint):
    backend = connect(concurrency=1)
    assert backend.info.capabilities == set(Capability)
    assert_as_local(backend, checkpoint, choices_after(PLAIN + CHATS))
    served, _ = assert_as_local(backend, checkpoint, texts_after([None, *PLAIN, *CHATS]))
    assert all(each.log_rank > 0 for each in served)


def test_short_choices_use_the_prefix_cache_where_the_server_can(server, connect):
    def scored_and_whole_prompts():
        logprobs = choose(connect(), choices=tuple("ABCD"), chat=True).logprobs
        return logprobs, [
            "prompt_logprobs" in c.body for c in server.calls if "max_tokens" in c.body
        ]

    logprobs, whole = scored_and_whole_prompts()
    assert whole == [False]
    server.names_tokens = False
    assert scored_and_whole_prompts() == (logprobs, [True] * 4)


def test_a_chat_that_does_not_survive_as_text_is_not_scored(server, connect):
    lossy = Reply(body={"prompt": "[INST]"})
    server.intercept = lambda call: lossy if call.path == "/detokenize" else None
    backend = connect()
    assert Capability.CHOICES in backend.info.capabilities
    assert not {Capability.CHAT_CHOICES, Capability.CHAT_LIKELIHOOD} & backend.info.capabilities


def test_no_bos_means_no_text_by_itself(server, connect):
    encode = server.encode
    server.encode = lambda text, special: encode(text, False)
    server.rows = lambda tokens: [(-1.0, None)] * (len(tokens) - 1)
    assert not {Capability.BARE_LIKELIHOOD, Capability.RANKS} & connect().info.capabilities


def test_rows_that_are_missing_are_an_error(server, connect):
    def lose_one(body, call):
        for choice in body.get("choices", ()):
            del choice["prompt_logprobs"][1]

    backend = connect()
    server.intercept = editing(server, lose_one)
    with pytest.raises(GlotgateError, match="too few"):
        likelihood(backend, "one two", Prompt("Say:"))


def test_a_rank_that_is_missing_after_a_good_probe_is_an_error(server, connect):
    backend = connect()
    server.rows = lambda tokens: [(-1.0, None)] * (len(tokens) - 1)
    with pytest.raises(GlotgateError, match="left out a token's rank"):
        likelihood(backend, "one two", Prompt("Say:"))


def test_shots_are_dropped_for_the_longest_choice(server, connect):
    server.window = 35
    shots = (Shot("word " * 8 + "word", "done"),) * 5
    assert choose(connect(), choices=("yes", "not at all really"), shots=shots).shots_dropped == 3


def test_thinking_is_turned_off_for_choices(server, connect):
    prompt = Prompt("Why?", chat=True, template_kwargs=(("enable_thinking", True),))
    ask(connect(), [ChoiceRequest(prompt, ("A", "B"))])
    assert server.calls[0].body["chat_template_kwargs"]["enable_thinking"] is False


@pytest.mark.parametrize(("ending", "thinks"), [("<think>\n", True), ("Assistant:\n", False)])
def test_the_template_shows_a_thought_that_outlasts_every_budget(server, connect, ending, thinks):
    server.render = lambda messages, **_: f"{messages[-1]['content']} {ending}"
    server.write = lambda prompt: "so 42 or maybe not"
    backend = connect()
    answer = write(backend, chat=True, max_new_tokens=2)
    assert (answer.output, answer.cut_off_thinking) == ("" if thinks else "so 42", thinks)
    assert backend.info.tuned_for_chat is thinks
