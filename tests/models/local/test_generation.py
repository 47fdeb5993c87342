from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import GenerationConfig

from glotgate.errors import GlotgateError
from glotgate.models.interface import ChoiceRequest, Prompt
from tests.models.local.helpers import (
    QUESTION,
    ask,
    encoder_of,
    on_both_paths,
    reciting,
    sentencepiece_tokenizer,
    writing,
)
from tests.support.tiny import VOCABULARY, tiny_model, tiny_tokenizer

PROMPTS = ["a", "ሰላም ለዓለም። " * 5, "شنو سميتك؟", "नमस्ते", "Báwo ni", "ข้าว"]


def thinking_tokenizer():
    tokenizer = tiny_tokenizer([("Ċ", "Ċ")])
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    return tokenizer


@pytest.mark.parametrize(
    ("recited", "decoding", "output", "cut_off"),
    [
        ("abc</s>d", {}, "abc", False),
        ("abc<|end|>d</s>", {}, "abc<|end|>d", False),
        ("abQ:cd", {"stop": ("Q:",)}, "ab", False),
        ("abሰcd", {"stop": ("ሰ",)}, "ab", False),
        ("ab<s>c</s>", {}, "ab<s>c", False),
        ("ab<s>c</s>", {"stop": ("<s>",)}, "ab", False),
        ("abcd", {"max_new_tokens": 3}, "abc", True),
        ("ab\nd", {"max_new_tokens": 3, "stop": ("\n",)}, "ab", False),
        ("\n\nab\nc", {"stop": ("\n",), "skip_leading_space": True}, "\n\nab", False),
        ("<think>a\n\nb</think> 7\nc", {"stop": ("\n",)}, "7", False),
        ("<think>a\n\n7bc", {"stop": ("\n",), "max_new_tokens": 5}, "", True),
    ],
)
def test_where_an_output_ends(backend_of, recited, decoding, output, cut_off):
    tokenizer = thinking_tokenizer()
    backend = backend_of(reciting(tokenizer.encode(f"?{recited}")), tokenizer)
    [answer] = ask(backend, writing("?", **decoding))
    assert (answer.output, answer.cut_off) == (output, cut_off)


def test_the_checkpoint_lends_its_end_tokens_and_no_other_setting(backend_of):
    a, b, c, d = tiny_tokenizer().encode("abcd")
    model = reciting([*tiny_tokenizer().encode("?"), a, b, c, d])
    model.generation_config = GenerationConfig(
        do_sample=True, temperature=99.0, suppress_tokens=[b], min_new_tokens=9, eos_token_id=[1, d]
    )
    [answer] = ask(backend_of(model), writing("?"))
    assert (answer.output, answer.cut_off) == ("abc", False)


@on_both_paths
def test_rows_that_end_at_different_steps_equal_their_solo_runs(backend_of):
    backend = backend_of()
    requests = [
        writing(text, stop=tuple("abcdefghijklmnop"), max_new_tokens=20) for text in PROMPTS
    ]
    answers = ask(backend, *requests)
    assert answers == [ask(backend, request)[0] for request in requests]
    assert len({len(answer.output) for answer in answers}) > 2
    drafts = [answers[0].output, "garbage", "", answers[3].output[:3], "</s>", None]
    drafted = [replace(each, draft=draft) for each, draft in zip(requests, drafts, strict=True)]
    assert ask(backend, *drafted) == answers


def test_sentencepiece_keeps_the_space_that_opens_an_output():
    tokenizer = sentencepiece_tokenizer()
    reader = encoder_of(tokenizer).reader(writing("a:"), "a:")
    assert reader.read(tokenizer.convert_tokens_to_ids(["▁b", "▁a"])).answer == " b a"


@pytest.mark.parametrize("tokenizer", [tiny_tokenizer(), sentencepiece_tokenizer()])
def test_half_a_character_does_not_spoil_those_before_it(tokenizer):
    reader = encoder_of(tokenizer).reader(writing("a:"), "a:")
    assert reader.read(tokenizer.encode("ሰላም")[-9:-1]).answer == "ሰላ\N{REPLACEMENT CHARACTER}"


def test_a_row_of_padded_embeddings_reads_as_nothing():
    tokenizer = tiny_tokenizer()
    reader = encoder_of(tokenizer).reader(writing("?"), "?")
    assert reader.read([VOCABULARY - 1, *tokenizer.encode("a")]).answer == "a"


ENCODERS = [encoder_of(thinking_tokenizer()), encoder_of(sentencepiece_tokenizer())]
PIECES = ["a", " b", "\n", "ሰ", "።", ":", " ", "<think>", "</think>", "<s>"]


@given(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=12),
    st.lists(st.sampled_from(["\n", "\n\n", "።", "a b", "ሰ:", "b ", "<s>"]), max_size=2),
    st.booleans(),
)
def test_the_quick_check_finishes_on_the_first_token_that_stops_the_text(pieces, stop, skip):
    request = writing("?", stop=tuple(stop), skip_leading_space=skip)
    for encoder in ENCODERS:
        [tokens] = encoder.vocabulary.encode(["".join(pieces)])
        reader = encoder.reader(request, "?")
        for count in range(1, len(tokens) + 1):
            stopped = reader.read(tokens[:count]).stopped
            assert reader.is_finished(tokens[:count]) == stopped
            if stopped:
                break


def test_tokens_that_cannot_end_a_stop_string_are_not_decoded_again(monkeypatch):
    encoder, calls = encoder_of(tiny_tokenizer()), []
    reader, decode = encoder.reader(writing("?", stop=("\n",)), "?"), encoder.vocabulary.decode
    monkeypatch.setattr(encoder.vocabulary, "decode", lambda ids: calls.append(ids) or decode(ids))
    tokens = tiny_tokenizer().encode("abሰ" * 50)
    assert not any(reader.is_finished(tokens[:count]) for count in range(1, len(tokens)))
    assert len(calls) == len(set(tokens))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("request_", [QUESTION, writing("Ṣé o wà?")])
@on_both_paths
def test_logits_that_are_not_numbers_are_an_error(backend_of, request_, value):
    model = tiny_model()
    model.model.embed_tokens.weight.data[tiny_tokenizer().encode("o")] = value
    with pytest.raises(GlotgateError, match="NaN or infinite"):
        ask(backend_of(model), request_)


@on_both_paths
def test_running_out_of_memory_shrinks_the_batch_and_changes_no_answer(backend_of):
    backend = backend_of()
    choices = [ChoiceRequest(Prompt(text), ("A", "no")) for text in PROMPTS]
    texts = [writing(text) for text in PROMPTS]
    scored, written = ask(backend, *choices), ask(backend, *texts)
    refusals = []

    def refuse_large_batches(module, inputs):
        if isinstance(module, torch.nn.Embedding) and inputs[0].numel() > 150:
            refusals.append(inputs[0].numel())
            raise torch.OutOfMemoryError

    with torch.nn.modules.module.register_module_forward_pre_hook(refuse_large_batches):
        for before, after in zip(scored, ask(backend, *choices), strict=True):
            assert after.logprobs == pytest.approx(before.logprobs, abs=1e-3)
        while_scoring = len(refusals)
        assert ask(backend, *texts) == written
    assert 0 < while_scoring < len(refusals)
