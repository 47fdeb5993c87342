"""Each family is a tiny random model with its real tokenizer class."""

import io
import json
import string
from dataclasses import replace

import pytest
import sentencepiece
import torch
import transformers
from transformers import AutoConfig, AutoModelForSeq2SeqLM

from glotgate.errors import GlotgateError
from glotgate.models.interface import Capability, LikelihoodRequest, Prompt, Shot, Translation
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.language_tags import names_of
from glotgate.models.local.loading import Loaded
from tests.models.local.helpers import QUESTION, ask, assert_rated_as, opened, writing
from tests.models.local.solo import solo_ratings
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")

TEXT, REFERENCE = "good morning to you", "bonjour a vous"
LETTERS = ["▁", *string.ascii_lowercase]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
LAYERS = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
# Model-written, with the fields that TranslateGemma's template reads.
GEMMA_TEMPLATE = (
    '{% set languages = {"en": "English", "zh": "Chinese", "zh-Hant": "Chinese"} %}'
    "{% set job = messages[0].content[0] %}{{ bos_token }}"
    "{{ languages[job.source_lang_code] + ' to ' + job.target_lang_code }}: {{ job.text }}<|end|>"
)


def seq2seq(kind, tokenizer, **settings):
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    ids |= {"decoder_start_token_id": tokenizer.eos_token_id, "forced_eos_token_id": None}
    size = {"vocab_size": max(len(tokenizer), 200), "d_model": 32}
    own = {"num_layers": 1, "d_ff": 8} if kind == "t5" else LAYERS | {"init_std": 1.0}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **ids | size | own | settings)
    model = AutoModelForSeq2SeqLM.from_config(config).eval()
    return model, tokenizer


def trained(folder, sentence):
    """The file of a SentencePiece model, and its pieces."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([sentence, string.ascii_lowercase] * 9),
        model_writer=model,
        model_type="bpe",
        vocab_size=42,
        minloglevel=2,
    )
    file = folder / f"{sentence}.spm"
    file.write_bytes(model.getvalue())
    loaded = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return str(file), [loaded.id_to_piece(at) for at in range(3, 42)]


def vocabulary_file(folder, pieces, name="vocab.json"):
    numbered = {piece: at for at, piece in enumerate(dict.fromkeys(SPECIAL + pieces))}
    (folder / name).write_text(json.dumps(numbered))
    return str(folder / name)


def unigram(*extra):
    return [(piece, -1.0) for piece in [*SPECIAL, *LETTERS, *extra]]


def marian(folder, tags=(), **languages):
    (source, ins), (target, outs) = trained(folder, TEXT), trained(folder, REFERENCE)
    vocabulary = vocabulary_file(folder, [*ins, *outs, *tags])
    tokenizer = transformers.MarianTokenizer(source, target, vocabulary, **languages)
    return seq2seq("marian", tokenizer, decoder_start_token_id=1)


def nllb(_folder):
    vocabulary = {piece: at for at, piece in enumerate(SPECIAL + LETTERS)}
    languages = {"extra_special_tokens": ["eng_Latn", "fra_Latn"]}
    languages |= {"src_lang": "eng_Latn", "tgt_lang": "fra_Latn"}
    return seq2seq("m2m_100", transformers.NllbTokenizer(vocab=vocabulary, merges=[], **languages))


def m2m100(folder):
    file, pieces = trained(folder, TEXT)
    vocabulary = vocabulary_file(folder, pieces)
    tokenizer = transformers.M2M100Tokenizer(vocabulary, file, src_lang="en", tgt_lang="fr")
    return seq2seq("m2m_100", tokenizer)


def mbart(_folder):
    tokenizer = transformers.MBartTokenizer(vocab=unigram(), src_lang="en_XX", tgt_lang="fr_XX")
    return seq2seq("mbart", tokenizer)


def mbart_50(_folder):
    tokenizer = transformers.MBart50Tokenizer(vocab=unigram(), src_lang="en_XX", tgt_lang="fr_XX")
    return seq2seq("mbart", tokenizer)


def madlad(_folder):
    pieces = [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", *LETTERS, "<2en>", "<2fr>"]]
    return seq2seq(
        "t5", transformers.T5Tokenizer(vocab=pieces, extra_ids=0), decoder_start_token_id=0
    )


def translating(source="eng_Latn", target="fra_Latn", **prompt):
    prompt = Prompt("a prompt that such a model cannot use", (Shot("one", "un"),), **prompt)
    return replace(writing(""), prompt=prompt, translation=Translation(TEXT, source, target))


def encoder_of(model, tokenizer):
    return Encoder(Loaded(model, tokenizer))


@pytest.mark.parametrize(
    ("build", "text", "opening"),
    [
        (nllb, TEXT, ["</s>", "fra_Latn"]),
        (m2m100, TEXT, ["</s>", "__fr__"]),
        (mbart_50, TEXT, ["</s>", "fr_XX"]),
        (mbart, TEXT, ["fr_XX"]),
        (madlad, f"<2fr> {TEXT}", ["<pad>"]),
        (lambda folder: marian(folder, source_lang="en", target_lang="fr"), TEXT, ["<pad>"]),
        (
            lambda folder: marian(folder, [">>fra<<", ">>spa<<"], source_lang="mul"),
            f">>fra<< {TEXT}",
            ["<pad>"],
        ),
    ],
    ids=["NLLB", "M2M100", "mBART-50", "mBART", "MADLAD", "Marian", "Marian for many"],
)
def test_each_family_translates_and_rates_as_transformers_documents(tmp_path, build, text, opening):
    model, tokenizer = build(tmp_path)
    backend = opened(save_checkpoint(tmp_path / "model", model, tokenizer))
    request = replace(translating(), reference=REFERENCE)
    written, rated = ask(backend, request, LikelihoodRequest(REFERENCE, None, request.translation))
    assert (written.prompt, written.shots_dropped) == (text, 1)

    opening = tokenizer.convert_tokens_to_ids(opening)
    source = tokenizer(text).input_ids
    [tokens] = model.generate(
        torch.tensor([source]),
        decoder_start_token_id=opening[0],
        forced_bos_token_id=opening[1] if opening[1:] else None,
        max_new_tokens=11 + len(opening),
    )
    known = [token for token in tokens.tolist()[len(opening) :] if token < len(tokenizer)]
    assert written.output == tokenizer.decode(known, skip_special_tokens=True)

    labels = tokenizer(text_target=REFERENCE, add_special_tokens=False).input_ids
    for likelihood in (rated, written.likelihood):
        assert_rated_as(likelihood, solo_ratings(model, source, labels, opening))
    assert not backend.info.capabilities & {Capability.BARE_LIKELIHOOD, Capability.CHOICES}
    for other in (writing("Summarise this"), QUESTION, LikelihoodRequest("hello")):
        with pytest.raises(GlotgateError, match="can only translate"):
            ask(backend, other)


def test_mbart_begins_each_row_of_a_batch_from_its_own_language(tmp_path):
    backend = opened(save_checkpoint(tmp_path, *mbart(tmp_path)))
    requests = [translating(target=code) for code in ("fra_Latn", "hin_Deva", "zho_Hans")]
    assert ask(backend, *requests) == [ask(backend, request)[0] for request in requests]


@pytest.mark.parametrize(
    ("build", "request_", "message"),
    [
        (nllb, translating(target="hau_Latn"), "NLLB model has no token for hau_Latn"),
        (m2m100, translating(source="ary_Arab"), "no token for ary_Arab"),
        (mbart_50, translating(target="zho_Hant"), "no token for zho_Hant"),
        (madlad, translating(target="yor_Latn"), "no token for yor_Latn"),
        (madlad, translating(chat=True, system="Be brief."), "never see a system prompt"),
        (lambda at: marian(at, [">>spa<<"]), translating(), "no token for fra_Latn"),
        (lambda at: marian(at, target_lang="de"), translating(), "target_lang is de"),
        (lambda at: marian(at, source_lang="fra"), translating(), "source_lang is fra"),
    ],
)
def test_a_translator_refuses_what_it_cannot_do(tmp_path, build, request_, message):
    with pytest.raises(GlotgateError, match=message):
        encoder_of(*build(tmp_path)).generate_jobs([request_])


def test_translators_whose_form_is_not_supported_are_refused_by_name(tmp_path):
    model, tokenizer = m2m100(tmp_path)
    with pytest.raises(GlotgateError, match="m2m_100 model with a TokenizersBackend"):
        encoder_of(model, tiny_tokenizer())
    save_checkpoint(tmp_path / "small", model, tokenizer)
    (tmp_path / "small" / "tokenization_small100.py").touch()
    with pytest.raises(GlotgateError, match="SMaLL-100"):
        opened(tmp_path / "small")
    model.config.model_type = "IndicTrans"
    with pytest.raises(GlotgateError, match="IndicTrans2"):
        encoder_of(model, tokenizer)


def test_translategemma_gets_the_job_through_its_template(backend_of):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = GEMMA_TEMPLATE
    backend = backend_of(tokenizer=tokenizer)
    written, plain = ask(
        backend, replace(translating(target="zho_Hant"), reference="早安"), writing("Hi")
    )
    assert (written.prompt, plain.prompt) == (f"<s>English to zh-Hant: {TEXT}<|end|>", "Hi")
    tokens = tokenizer([written.prompt, "早安"]).input_ids
    assert_rated_as(written.likelihood, solo_ratings(tiny_model(), *tokens))
    with pytest.raises(GlotgateError, match="TranslateGemma model has no token for fra_Latn"):
        ask(backend, translating())


@pytest.mark.parametrize(
    ("code", "among", "chosen"),
    [
        ("swh_Latn", "sw en", "sw"),
        ("kor_Hang", "ko", "ko"),
        ("arb_Arab", "ar ary", "ar"),
        ("ary_Arab", "ar ar_ma ary", "ary"),
        ("ary_Arab", "ar ar_ma", "ar_ma"),
        ("ary_Arab", "ar", None),
        ("ary_Latn", "ar ary", None),
        ("zho_Hans", "zh zh_hant", "zh"),
        ("zho_Hant", "zh zh_hant", "zh_hant"),
        ("hin_Latn", "hi", None),
        ("hin_Latn", "hi hi_latn", "hi_latn"),
        ("kas_Deva", "ks ks_deva", "ks_deva"),
        ("ace_Arab", "ace", None),
        ("nso_Latn", "ns", "ns"),
    ],
)
def test_a_language_never_gets_the_tag_of_a_neighbour_or_of_another_script(code, among, chosen):
    assert next((name for name in names_of(code) if name in among.split()), None) == chosen
