"""On vLLM a model is asked, and its answers are read, exactly as on transformers."""

from dataclasses import replace

import pytest
import torch

from glotgate.errors import GlotgateError
from glotgate.models.interface import ChoiceRequest, LikelihoodRequest, Prompt, Shot, TextRequest
from tests.models.local.helpers import QUESTION, ask, framing, opened, reciting, writing
from tests.models.vllm.helpers import EVERY_KIND, PLAIN, answered_alike, on_vllm
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer


@pytest.fixture
def both(vllm, tmp_path):
    def build(model=None, tokenizer=None, **options):
        folder = save_checkpoint(tmp_path / "model", model, tokenizer)
        return on_vllm(folder, **options), opened(folder, plain=True, **options)

    return build


def test_every_kind_of_request_and_the_identity(both):
    backend, reference = both(tiny_model(eos_token_id=2), framing(tiny_tokenizer(), "<s> $A"))
    answered_alike(backend, reference)
    assert backend.info.identity == {**reference.info.identity, "backend": "vllm"}
    assert backend.info.capabilities == reference.info.capabilities
    assert backend.info.tuned_for_chat
    assert (backend.info.runtime["path"], backend.info.runtime["vllm"]) == ("vllm", "0.36.0")
    assert backend.info.cache_key not in (None, reference.info.cache_key)


def test_the_same_shots_are_dropped_up_to_the_windows_last_position(both):
    pair = both(tiny_model(max_position_embeddings=32))
    prompts = [
        Prompt("q" * length, (Shot("one", "1"), Shot("two", "2"))) for length in range(8, 22)
    ]
    requests = [ChoiceRequest(prompt, ("ab", "c")) for prompt in prompts]
    requests += [LikelihoodRequest("ab", prompt) for prompt in prompts]
    requests += [replace(writing("", max_new_tokens=2), prompt=prompt) for prompt in prompts]
    answers = answered_alike(*pair, [*requests, LikelihoodRequest("A text of three windows. " * 3)])
    assert {answer.shots_dropped for answer in answers[: len(prompts)]} >= {0, 1}


@pytest.mark.parametrize(
    ("recited", "output", "written"),
    [
        (["a", "b", "Ċ", "c"], "ab", 3),
        (["a", "<|end|>", "c", "</s>"], "a<|end|>c", 4),
        (["a", "</s>", "c"], "a", 2),
        (["<think>", "x", "Ċ", "y", "</think>", "a", "</s>"], "a", 7),
    ],
)
def test_outputs_end_where_they_do_on_transformers(vllm, both, recited, output, written):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["<think>", "</think>"])
    pair = both(reciting(tokenizer.convert_tokens_to_ids(["?", *recited])), tokenizer)
    [answer] = answered_alike(*pair, [writing("Why?", stop=("\n",))])
    assert (answer.output, answer.cut_off) == (output, False)
    assert len(vllm.LLM.launched[0].engine.received[0].written) == written


def test_choices_of_one_token_share_a_request_and_may_use_the_prefix_cache(vllm, both):
    many = tuple(first + second for first in "ab" for second in map(chr, range(33, 127)))
    answered_alike(*both(), [ChoiceRequest(PLAIN, tuple("ABCD")), ChoiceRequest(PLAIN, many)])
    received = vllm.LLM.launched[0].engine.received
    assert [len(each.params.logprob_token_ids) for each in received] == [4, 94, 94]
    assert not any(each.params.skip_reading_prefix_cache for each in received)


def test_ranks_in_bfloat16_are_not_raised_by_ties(vllm, tmp_path):
    model = tiny_model(vocab_size=4096)
    # Logits far from zero and close together, as a trained model's are.
    model.lm_head.weight.data = model.lm_head.weight[:1] * 8 + model.lm_head.weight / 32
    folder = save_checkpoint(tmp_path / "model", model)
    request = LikelihoodRequest("Ṣé o wà? Mo wà dáadáa, ẹ ṣé. ሰላም ነው።")
    [found] = ask(on_vllm(folder, dtype="bfloat16"), request)
    [expected] = ask(opened(folder, dtype="bfloat16", plain=True), request)
    assert found.log_rank == pytest.approx(expected.log_rank, rel=0.015)


def test_samples_follow_the_seed(both):
    backend, _ = both()
    seeds = (1, 1, 2)
    first, again, other = ask(backend, *(writing("a", temperature=1.5, seed=s) for s in seeds))
    assert first == again != other
    with pytest.raises(GlotgateError, match="vLLM refused a request: temperature must be"):
        ask(backend, writing("a", temperature=3.0))


def test_as_shipped_it_gets_the_checkpoints_own_settings(vllm, both):
    model = tiny_model()
    settings = {"temperature": 0.6, "top_p": 0.9, "min_p": 0.05, "repetition_penalty": 1.2}
    model.generation_config.update(do_sample=True, **settings)
    ask(both(model)[0], writing("a", as_shipped=True, seed=3), writing("a"))
    shipped, greedy = (vars(each.params) for each in vllm.LLM.launched[0].engine.received)
    assert shipped.items() >= (settings | {"top_k": 50, "seed": 3}).items()
    assert (greedy["temperature"], greedy["repetition_penalty"]) == (0, 1)


@pytest.mark.parametrize("request_", [QUESTION, writing("a"), LikelihoodRequest("ab")])
def test_logits_that_are_not_numbers_give_no_answer(vllm, tmp_path, request_):
    model = tiny_model()
    model.model.norm.weight.data[0] = torch.nan
    with pytest.raises(GlotgateError, match="NaN or infinite"):
        ask(on_vllm(save_checkpoint(tmp_path / "model", model)), request_)


def test_a_prompt_that_vllm_has_no_room_for_is_not_shortened(vllm, tiny_checkpoint):
    backend = on_vllm(tiny_checkpoint)
    vllm.LLM.launched[0].engine.model_config.max_model_len = 70
    with pytest.raises(GlotgateError, match="vLLM has room for 70"):
        ask(backend, replace(writing("", max_new_tokens=40), prompt=PLAIN))


def test_a_cancelled_ask_leaves_nothing_to_the_next(vllm, both):
    backend, reference = both()
    answers = backend.stream([each for each in EVERY_KIND * 3 if type(each) is TextRequest])
    next(answers)
    answers.close()
    assert not vllm.LLM.launched[0].engine.has_unfinished_requests()
    answered_alike(backend, reference, [QUESTION])


def _gives_up(output):
    output.outputs[0].finish_reason = "error"


def _ends_early(output):
    output.finished, output.outputs[0].finish_reason = True, "length"


def _skips_a_position(output):
    del output.prompt_logprobs[-1]


@pytest.mark.parametrize(
    ("spoil", "request_", "message"),
    [
        (_gives_up, writing("a"), "gave up a request"),
        (_ends_early, writing("a"), "ended an output early"),
        (_skips_a_position, QUESTION, "left part of a prompt unscored"),
    ],
)
def test_a_broken_request_is_no_answer(vllm, tiny_checkpoint, spoil, request_, message):
    backend = on_vllm(tiny_checkpoint)
    engine = vllm.LLM.launched[0].engine
    step = engine.step
    engine.step = lambda: [spoil(output) or output for output in step()]
    with pytest.raises(GlotgateError, match=message):
        ask(backend, request_)


def test_an_engine_that_has_failed_is_asked_nothing_more(vllm, tiny_checkpoint):
    backend = on_vllm(tiny_checkpoint)
    engine = vllm.LLM.launched[0].engine
    for engine.state in ("out of memory", "awake"):
        with pytest.raises(GlotgateError, match="vLLM failed: The engine is out of memory"):
            ask(backend, QUESTION)
