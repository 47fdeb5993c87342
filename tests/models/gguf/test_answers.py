"""A GGUF file on a real llama.cpp, against the same weights under transformers."""

import random
from contextlib import closing
from dataclasses import replace

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.gguf.backend import GgufBackend
from glotgate.models.interface import (
    Capability,
    ChoiceRequest,
    Decoding,
    LikelihoodRequest,
    Prompt,
    Shot,
    TextRequest,
    TokenCountRequest,
)
from glotgate.models.spec import ModelSpec
from tests.models.endpoint.asking import ask, choose, likelihood, write
from tests.models.endpoint.parity import CHATS, PLAIN, assert_as_local, choices_after, texts_after
from tests.support.tiny_gguf import TEMPLATE, WINDOW, needs_llama_server, recurrent_pair, tiny_pair

pytestmark = [needs_llama_server, pytest.mark.xdist_group("gguf")]
THINKING = Prompt("Why?", chat=True, template_kwargs=(("thinks", True),))


def opened(pair, **settings):
    return closing(GgufBackend(ModelSpec(str(pair.gguf), **settings)))


@pytest.fixture(scope="module")
def backend(pair):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        with opened(pair) as backend:
            yield backend


def test_choices_likelihoods_and_ranks(pair, backend):
    requests = choices_after(PLAIN + CHATS) + texts_after([None, *PLAIN, *CHATS])
    answers, _ = assert_as_local(backend, pair.checkpoint, requests)
    assert answers[-1].log_rank > 0


def test_a_continued_text_is_scored_with_no_space_before_it(pair, backend):
    requests = [LikelihoodRequest(", a", Prompt("Say", continued=each)) for each in (True, False)]
    (continued, spaced), _ = assert_as_local(backend, pair.checkpoint, requests)
    assert continued.bits[0] < spaced.bits[0]


def test_the_name_of_a_special_token_stays_text(pair, backend):
    requests = [LikelihoodRequest("a </s> b", prompt) for prompt in (None, *CHATS)]
    served, _ = assert_as_local(backend, pair.checkpoint, requests)
    assert all(max(each.lengths) == 1 for each in served)


def test_outputs_with_their_references_and_token_counts(pair, backend):
    requests = [
        TextRequest(prompt, Decoding(24, stop, skip_leading_space=skips), reference="ሰላም a")
        for prompt in PLAIN + CHATS
        for stop, skips in [((), False), (tuple("aeiou"), False), ((" ", "\n", "\t"), True)]
    ]
    served, _ = assert_as_local(backend, pair.checkpoint, requests)
    assert {answer.cut_off for answer in served} == {False, True}
    assert any("\ufffd" in answer.output for answer in served)
    assert_as_local(backend, pair.checkpoint, [TokenCountRequest(t) for t in ("", "ሰላም a he")])


def test_a_stop_string_does_not_end_a_thought(backend, tmp_path):
    assert not ask(backend, [TextRequest(THINKING, Decoding(2))])[0].cut_off_thinking
    pair = tiny_pair(tmp_path, template=TEMPLATE.replace("thinks", "enable_thinking"))
    asked = replace(THINKING, template_kwargs=(("enable_thinking", True),))
    every_letter = tuple(map(chr, range(33, 127)))
    with opened(pair) as thinker:
        [answer] = ask(thinker, [TextRequest(asked, Decoding(12, every_letter))])
    assert answer.prompt.endswith("<think>\n")
    assert (answer.output, answer.cut_off, answer.cut_off_thinking) == ("", True, True)


def test_choices_are_scored_after_a_thought_that_the_template_opens(backend):
    [answer] = ask(backend, [ChoiceRequest(THINKING, ("A", "B"))])
    assert answer.prompt.endswith("<think>\n\n</think>\n\n")


def test_sampling_follows_the_seed(backend):
    first, again, other = (
        write(backend, max_new_tokens=12, temperature=1.0, seed=seed) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_as_shipped_the_files_own_sampling_applies_and_a_leaked_token_shows(backend, tmp_path):
    def samples(backend):
        return {write(backend, max_new_tokens=6, as_shipped=True, seed=s).output for s in (1, 2)}

    def leaking(model):
        """BOS is only just the likeliest token, so it takes a `top_k` of 1 to write no other."""
        model.model.embed_tokens.weight.data[:, 0] = 100
        model.lm_head.weight.data.zero_()[0, 0] = 0.01

    assert len(samples(backend)) == 2
    with opened(tiny_pair(tmp_path, top_k=1, edit=leaking), concurrency=1) as greedy:
        assert samples(greedy) == {"<s>" * 6}
        assert "<s>" in greedy.info.control_tokens


def test_shots_are_dropped_as_in_a_local_run(pair, backend):
    prompt = Prompt("ሰላም", (Shot("x" * 150, "b"),) * 5)
    requests = [ChoiceRequest(prompt, ("yes", "no")), LikelihoodRequest("y" * 60, prompt)]
    assert_as_local(backend, pair.checkpoint, requests)
    # The second budget fills the window exactly.
    requests = [TextRequest(prompt, Decoding(n), reference="y" * 60) for n in (4, 41, 42)]
    served, _ = assert_as_local(backend, pair.checkpoint, requests)
    assert [(each.shots_dropped, not each.likelihood) for each in served] == [
        (2, True),
        (2, True),
        (3, False),
    ]
    with pytest.raises(GlotgateError, match=f"even without shots.*the window is {WINDOW}"):
        write(backend, "x" * WINDOW)


def test_a_text_longer_than_the_window_is_scored_whole(backend):
    assert len(likelihood(backend, "x" * (WINDOW + 20)).bits) == WINDOW + 20


def test_more_work_than_the_cache_or_the_sequences_hold_at_once(pair, backend):
    rng = random.Random(0)
    prompts = [Prompt("".join(rng.choices("xy", k=rng.choice((3, 9, 400))))) for _ in range(48)]
    requests = [
        TextRequest(each, Decoding(rng.choice((1, 6))), reference="a he") for each in prompts
    ]
    assert_as_local(backend, pair.checkpoint, requests)


def test_a_stream_that_is_left_early_leaves_nothing_behind(backend):
    requests = [TextRequest(Prompt(f"{number}?"), Decoding(1 + number)) for number in range(60)]
    whole = ask(backend, requests)
    with closing(backend.stream(requests)) as answers:
        next(answers)
    assert ask(backend, requests) == whole


def test_a_recurrent_model_shares_its_prompts_too(tmp_path):
    pair = recurrent_pair(tmp_path)
    requests = [TextRequest(prompt, Decoding(6), reference="a he") for prompt in PLAIN + CHATS]
    with opened(pair) as backend:
        assert_as_local(backend, pair.checkpoint, choices_after(PLAIN + CHATS))
        assert_as_local(backend, pair.checkpoint, requests)


def test_what_it_is(pair, backend, tmp_path):
    info = backend.info
    assert (info.name, info.tuned_for_chat) == ("tiny.gguf", False)
    assert info.identity | {"weights": ""} == {
        "backend": "llama.cpp",
        "quantization": "F32",
        "weights": "",
    }
    assert info.capabilities == set(Capability)
    assert "ggml 0." in info.runtime["llama.cpp"]
    assert str(pair.gguf.parent) not in repr(info)

    moved = tmp_path / "tiny.gguf"
    moved.write_bytes(pair.gguf.read_bytes())
    with opened(pair._replace(gguf=moved)) as same:
        assert same.info == info
    moved.write_bytes(pair.gguf.read_bytes()[:-4] + bytes(4))
    with opened(pair._replace(gguf=moved)) as other:
        assert other.info.identity["weights"] != info.identity["weights"]
        assert other.info.cache_key != info.cache_key


def test_a_model_with_no_bos_and_no_template(tmp_path):
    pair = tiny_pair(tmp_path, adds_bos=False, template=None)
    with opened(pair, devices=("cpu",), plain=True) as backend:
        assert not backend.info.tuned_for_chat
        assert Capability.BARE_LIKELIHOOD not in backend.info.capabilities
        assert_as_local(backend, pair.checkpoint, choices_after(PLAIN))
        with pytest.raises(GlotgateError, match="has no chat template"):
            choose(backend, chat=True)


def test_a_text_by_itself_where_the_tokenizer_is_known_to_have_a_bos_that_it_does_not_add(tmp_path):
    pair = tiny_pair(tmp_path, adds_bos=False, family="smollm")
    with opened(pair) as backend:
        assert_as_local(backend, pair.checkpoint, texts_after([None]))


def test_a_split_file(tmp_path):
    pair = tiny_pair(tmp_path, split_max_tensors=12)
    first, second = sorted(tmp_path.glob("*.gguf"))
    with opened(pair._replace(gguf=first)) as backend:
        assert backend.info.name == "tiny.gguf"
        assert_as_local(backend, pair.checkpoint, choices_after(PLAIN))
    second.write_bytes(second.read_bytes()[:-4] + bytes(4))
    with opened(pair._replace(gguf=first)) as changed:
        assert changed.info.identity != backend.info.identity


def test_weights_that_are_not_numbers_give_no_score(tmp_path):
    pair = tiny_pair(tmp_path, edit=lambda model: model.model.norm.weight.data.fill_(float("nan")))
    with pytest.raises(GlotgateError, match="NaN"), opened(pair) as backend:
        choose(backend)


def test_what_the_model_would_never_see_is_refused(tmp_path):
    pair = tiny_pair(tmp_path, template="{{ messages[-1].content }}")
    with opened(pair, concurrency=1) as backend:
        for prompt, message in [
            (THINKING, "sets thinks.*never reads"),
            (Prompt("Hi", chat=True, system="Be brief."), "drops a system message"),
            (Prompt("Hi", system="Be brief."), "Set chat = true"),
        ]:
            with pytest.raises(GlotgateError, match=message):
                ask(backend, [TextRequest(prompt, Decoding(2))])
