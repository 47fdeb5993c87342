import math
from dataclasses import replace

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, normalizers
from transformers import PreTrainedTokenizerFast

from glotgate.errors import GlotgateError
from glotgate.models.interface import Capability, Likelihood, LikelihoodRequest, Prompt, Shot
from glotgate.models.local.logits import token_ratings
from tests.models.local.helpers import (
    ask,
    assert_rated_as,
    encoder_of,
    framing,
    on_both_paths,
    reciting,
    sentencepiece_tokenizer,
    writing,
)
from tests.models.local.solo import solo_ratings
from tests.support.tiny import CHAT_TEMPLATE, SPECIAL_TOKENS, tiny_model, tiny_tokenizer

BOS, EOS = 0, 1
SHOTS = (Shot("One?", "ọ̀kan"), Shot("Two?", "èjì"))
PAIRS = [("Hello?", "ሰላም ለዓለም። " * 4), ("Three, and a longer question?", "ẹ̀ta"), ("?", "a")]
encode = tiny_tokenizer().encode


def with_reference(prompt, reference, **decoding):
    return replace(writing("", **decoding), prompt=prompt, reference=reference)


@on_both_paths
def test_both_kinds_of_request_equal_one_forward_pass_and_change_no_output(backend_of):
    model = tiny_model()
    backend = backend_of(model)
    prompts = [
        (Prompt(question, SHOTS, chat), text) for chat in (False, True) for question, text in PAIRS
    ]
    written = ask(backend, *(with_reference(*pair) for pair in prompts))
    rated = ask(backend, *(LikelihoodRequest(text, prompt) for prompt, text in prompts))
    for (prompt, text), answer, likelihood in zip(prompts, written, rated, strict=True):
        joined = encode(text if prompt.chat else f" {text}")
        expected = solo_ratings(model, encode(answer.prompt), joined)
        assert_rated_as(likelihood, expected)
        assert answer.likelihood.lengths == likelihood.lengths == (1,) * len(text)
        assert answer.likelihood.bits == pytest.approx(likelihood.bits, abs=1e-3)
        assert_rated_as(answer.likelihood, expected)
    without = ask(backend, *(with_reference(prompt, None) for prompt, _ in prompts))
    assert [replace(answer, likelihood=None) for answer in written] == without


def test_a_piece_has_the_bits_of_its_own_tokens(backend_of):
    tokenizer = tiny_tokenizer([("a", "b")])
    [likelihood] = ask(backend_of(tokenizer=tokenizer), LikelihoodRequest("abሰc", Prompt("?")))
    ratings = solo_ratings(tiny_model(), tokenizer.encode("?"), tokenizer.encode(" abሰc"))
    bits = [-logprob / math.log(2) for logprob, _ in ratings]
    assert likelihood.lengths == (2, 1, 1)
    assert likelihood.bits == pytest.approx([sum(bits[:2]), sum(bits[2:5]), bits[5]], abs=1e-3)


@pytest.mark.parametrize(("has_bos", "start"), [(True, BOS), (False, EOS)])
def test_a_text_by_itself_follows_bos_or_else_eos(backend_of, has_bos, start):
    tokenizer = framing(tiny_tokenizer(), "<s> $A </s>" if has_bos else "$A")
    tokenizer.bos_token = "<s>" if has_bos else None
    [likelihood] = ask(backend_of(tokenizer=tokenizer), LikelihoodRequest("Ẹ kú àárọ̀"))
    assert_rated_as(likelihood, solo_ratings(tiny_model(), [start], encode("Ẹ kú àárọ̀")))


@on_both_paths
def test_a_long_text_is_rated_once_in_windows_that_overlap_by_half(backend_of):
    model = tiny_model("gpt2", max_position_embeddings=64)
    text = "ሰላም ለዓለም። " * 4 + "and so on"
    tokens = encode(text)
    expected = solo_ratings(model, [BOS], tokens[:64])
    for start in range(64, len(tokens), 32):
        expected += solo_ratings(model, [BOS, *tokens[start - 32 : start]], tokens[start:][:32])
    short, long = ask(backend_of(model), LikelihoodRequest("ab"), LikelihoodRequest(text))
    assert_rated_as(long, expected)
    assert (short.lengths, long.lengths) == ((1, 1), (1,) * len(text))


def test_a_reference_never_costs_a_shot_and_is_left_out_where_it_does_not_fit(backend_of):
    backend = backend_of(tiny_model("gpt2", max_position_embeddings=64))
    prompt = Prompt("Three?", SHOTS)
    [plain] = ask(backend, with_reference(prompt, None))
    room = 64 - len(plain.prompt.encode())
    fits, too_long = ask(backend, *(with_reference(prompt, "x" * n) for n in (room, room + 1)))
    assert too_long == plain == replace(fits, likelihood=None)
    assert sum(fits.likelihood.lengths) == room
    dropping, dropped = ask(
        backend,
        LikelihoodRequest("x" * (room + 1), prompt),
        LikelihoodRequest("x" * (room + 1), Prompt("Three?", SHOTS[1:])),
    )
    assert dropping.bits == pytest.approx(dropped.bits, abs=1e-3)
    with pytest.raises(GlotgateError, match="its answer takes 65 tokens"):
        ask(backend, LikelihoodRequest("x" * 64, Prompt("?")))


@on_both_paths
def test_an_empty_text_costs_nothing(backend_of):
    written, rated = ask(backend_of(), with_reference(Prompt("?"), ""), LikelihoodRequest(""))
    assert written.likelihood == rated == Likelihood((), (), 0.0)


def test_a_reference_that_the_model_recites_ranks_first_throughout(backend_of):
    backend = backend_of(reciting(encode("? abc</s>")))
    same, longer = ask(backend, *(with_reference(Prompt("?"), text) for text in ("abc", "abxy")))
    assert (same.output, same.likelihood.log_rank, longer.output) == (" abc", 0, " abc")
    assert longer.likelihood.log_rank > 0


def test_a_model_that_knows_nothing_does_not_rank_everything_first(backend_of):
    model = tiny_model()
    model.lm_head.weight.data.zero_()
    [likelihood] = ask(backend_of(model), LikelihoodRequest("abc"))
    size = model.config.vocab_size
    assert likelihood.bits == pytest.approx([math.log2(size)] * 3)
    assert likelihood.log_rank == pytest.approx(3 * math.log2((size + 1) / 2))


def test_a_rank_is_moved_neither_by_rounding_nor_by_sharper_logits():
    logits = torch.tensor([[9.0, 8.0, 8.0 + gap, -20.0, -torch.inf] for gap in (-1e-5, 1e-5, 0.1)])
    for scaled in (logits, logits * 1.3):
        ranks = [rating.rank for rating in token_ratings(scaled, [0, 1, 2, 2], [1, 1, 1, 0])]
        assert ranks[:2] == pytest.approx([2.5, 2.5], abs=0.02)
        assert ranks[2:] == [3, 1]


def test_unknown_and_dropped_characters_are_charged(backend_of):
    pieces = [*SPECIAL_TOKENS, "<unk>", *"ab "]
    vocabulary = {piece: at for at, piece in enumerate(pieces)}
    core = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>", fuse_unk=True))
    core.normalizer, core.decoder = normalizers.Replace("\u200c", ""), decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", unk_token="<unk>")
    [likelihood] = ask(backend_of(tokenizer=tokenizer), LikelihoodRequest("aunkሰላም b\u200ca"))
    ratings = solo_ratings(tiny_model(), [BOS], tokenizer.encode("a? ba"))
    assert_rated_as(likelihood, ratings, charge=8 * len("unkሰላም\u200c".encode()))


@pytest.mark.parametrize("text", ["a</s>b<|end|>", "a\N{REPLACEMENT CHARACTER}b", "b  a\n"])
def test_odd_text_is_rated_as_the_text_that_it_is(backend_of, text):
    [likelihood] = ask(backend_of(), LikelihoodRequest(text))
    tokens = [token for character in text for token in encode(character)]
    assert_rated_as(likelihood, solo_ratings(tiny_model(), [BOS], tokens))


def test_sentencepiece_adds_no_space_to_an_answer_and_is_charged_nothing(backend_of):
    tokenizer = sentencepiece_tokenizer()
    tokenizer.chat_template = CHAT_TEMPLATE
    request = with_reference(Prompt("a:", chat=True), "b aሰ")
    [answer] = ask(backend_of(tokenizer=tokenizer), request)
    tokens = tokenizer.convert_tokens_to_ids(["b", "▁a", "<0xE1>", "<0x88>", "<0xB0>"])
    expected = solo_ratings(tiny_model(), tokenizer.encode(answer.prompt), tokens)
    assert_rated_as(answer.likelihood, expected)
    assert answer.likelihood.lengths == (1, 2, 1)


def test_a_token_that_would_span_the_join_leaves_the_prompt_as_it_is_sent():
    tokenizer = tiny_tokenizer([("Ġ", "A"), (":", "ĠA")])
    [rated] = encoder_of(tokenizer).rated_texts([LikelihoodRequest("A", Prompt("Say:"))])
    [job] = rated.jobs
    assert [list(job.context), list(job.tokens)] == tokenizer(["Say:", " A"]).input_ids


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("request_", [LikelihoodRequest("oa"), with_reference(Prompt("?"), "oa")])
@on_both_paths
def test_logits_that_are_not_numbers_are_an_error(backend_of, request_, value):
    model = reciting(encode("?a</s>"))
    model.model.embed_tokens.weight.data[encode("o")] = value
    with pytest.raises(GlotgateError, match="NaN or infinite"):
        ask(backend_of(model), request_)


def test_a_causal_model_declares_everything_and_names_a_missing_template(backend_of):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = None
    backend = backend_of(tokenizer=tokenizer)
    assert backend.info.capabilities >= {Capability.BARE_LIKELIHOOD, Capability.CHAT_LIKELIHOOD}
    assert not backend.info.tuned_for_chat
    with pytest.raises(GlotgateError, match="no chat template"):
        ask(backend, LikelihoodRequest("a", Prompt("?", chat=True)))
