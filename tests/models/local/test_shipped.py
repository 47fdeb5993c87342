"""A model runs with what it declares, and nothing is added. The templates are model-written."""

from dataclasses import replace

import pytest
import torch

from glotgate.errors import GlotgateError
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.loading import Loaded
from tests.models.local import test_architectures, test_plain
from tests.models.local.helpers import ask, encoder_of, on_both_paths, opened, reciting, writing
from tests.support.tiny import VOCABULARY, save_checkpoint, tiny_model, tiny_tokenizer

PROMPTS = ["a", "ሰላም ለዓለም። " * 3, "Báwo ni"]
UNPRINTABLE = [0, 1, 2, *range(97, VOCABULARY)]


def turns(ending, opening="{{ m.role }}:"):
    return "{% for m in messages %}" + opening + "{{ m.content }}" + ending + "{% endfor %}"


def declaring(template, eos_token, ends, others=()):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens([eos_token, *ends, *others], special_tokens=True)
    tokenizer.chat_template, tokenizer.eos_token = template, eos_token
    return encoder_of(tokenizer, eos_token_id=tokenizer.convert_tokens_to_ids(ends))


QWEN, TEXT_END = turns("<|im_end|>\n"), "<|endoftext|>"
FAMILIES = {
    "Qwen2.5 instruct": (True, QWEN, "<|im_end|>", ["<|im_end|>", TEXT_END]),
    "Qwen2.5 base": (False, QWEN, TEXT_END, [TEXT_END]),
    "Qwen2.5 base, first upload": (False, QWEN, "<|im_end|>", [TEXT_END]),
    "Llama 3": (True, turns("<|eot_id|>"), "<|eot_id|>", ["<|end_of_text|>", "<|eot_id|>"]),
    "Gemma 2": (True, turns("<end_of_turn>\n"), "<eos>", ["<eos>"]),
    "Phi-3": (True, turns("<|end|>\n") + "{{ eos_token }}", TEXT_END, [TEXT_END, "<|end|>"]),
    "Mistral": (True, turns("{{ eos_token }}"), "</s>", ["</s>"]),
    "GLM-4": (True, turns("", "<|{{ m.role }}|>"), TEXT_END, [TEXT_END, "<|user|>"]),
    "no template": (False, None, "</s>", ["</s>"]),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_is_tuned_for_chat_if_it_stops_on_what_its_template_writes(family):
    expected, *declared = FAMILIES[family]
    assert declaring(*declared).tuned_for_chat == expected


def test_an_end_token_that_the_generation_config_lost_is_not_added_back(tmp_path):
    model = reciting(tiny_tokenizer().encode("\nab<|end|>c</s>d"))
    infos, answers = [], []
    for ends in ([1, 2], None):
        model.generation_config.eos_token_id = ends
        backend = opened(save_checkpoint(tmp_path, model), plain=True)
        [answer] = ask(backend, writing("?", chat=True, max_new_tokens=6))
        infos.append(backend.info)
        answers.append((answer.output, answer.cut_off, backend.info.tuned_for_chat))
    assert answers == [("ab", False, True), ("ab<|end|>c</s>d", True, False)]
    assert infos[0].cache_key != infos[1].cache_key
    assert infos[0].control_tokens == ("<s>", "</s>", "<|end|>")


@pytest.mark.parametrize(
    ("generated", "answer"),
    [
        ("<|reply|>a<|end|>\n</s>", "a"),
        ("a<|end|></s>", "a"),
        ("a<|end|>\nb", "a<|end|>"),
        ("a<|reply|></s>", "a<|reply|>"),
    ],
)
def test_the_templates_own_marks_around_a_reply_that_ends_are_no_leak(generated, answer):
    template = turns("<|end|>\n", "{{ m.role }}:<|reply|>")
    encoder = declaring(template, "</s>", ["</s>"], ["<|reply|>"])
    reader = encoder.reader(writing("?", chat=True, stop=("\n",)), "assistant:")
    [tokens] = encoder.vocabulary.encode([generated])
    finished = [reader.is_finished(tokens[: at + 1]) for at in range(len(tokens))]
    assert finished.index(True) == len(tokens) - 1
    assert reader.read(tokens).answer == answer


def shipping(**settings):
    model = tiny_model()
    model.generation_config.update(**settings)
    return model


@on_both_paths
def test_as_shipped_equals_transformers_own_generate_with_any_draft(backend_of):
    model = shipping(repetition_penalty=0.3, no_repeat_ngram_size=2, min_new_tokens=12)
    backend, tokenizer = backend_of(model), tiny_tokenizer()
    requests = [writing(text, as_shipped=True) for text in PROMPTS]
    answers = ask(backend, *requests)
    for text, answer in zip(PROMPTS, answers, strict=True):
        [row] = model.generate(torch.tensor([tokenizer.encode(text)]), max_new_tokens=12)
        assert answer.output.rstrip("\ufffd") == tokenizer.decode(row[-12:]).rstrip("\ufffd")
    assert answers != ask(backend, *map(writing, PROMPTS))
    guided = [
        replace(request, draft=answer.output, reference=answer.output[:4])
        for request, answer in zip(requests, answers, strict=True)
    ]
    assert [each.output for each in ask(backend, *guided)] == [each.output for each in answers]


@on_both_paths
def test_shipped_samples_follow_the_seed_and_not_the_batch(backend_of):
    backend = backend_of(shipping(do_sample=True, temperature=3.0, top_p=0.9, min_p=0.01))
    requests = [writing(text, as_shipped=True, seed=seed) for text in PROMPTS for seed in (1, 2)]
    answers = ask(backend, *requests)
    assert answers == [ask(backend, each)[0] for each in requests]
    assert len({answer.output for answer in answers}) == len(answers)


@pytest.mark.parametrize("name", ["lfm2", "t5"])
def test_a_recurrent_model_and_an_encoder_decoder_decode_as_shipped_too(tmp_path, name):
    model = test_plain.build(name) if name == "t5" else test_architectures.build(name)
    model.generation_config.update(no_repeat_ngram_size=1, suppress_tokens=UNPRINTABLE)
    tokenizer, backend = tiny_tokenizer(), opened(save_checkpoint(tmp_path, model))
    shipped, greedy = ask(backend, writing("Báwo", as_shipped=True), writing("Báwo"))
    [row] = model.generate(torch.tensor([tokenizer.encode("Báwo")]), max_new_tokens=12)
    assert shipped.output == tokenizer.decode(row[-12:]) != greedy.output


def test_an_encoder_decoder_may_open_with_special_tokens_but_leaks_later_ones():
    encoder = Encoder(Loaded(test_plain.build("t5"), tiny_tokenizer()))
    [tokens] = encoder.vocabulary.encode(["<s><|end|>a<s>b</s>"])
    assert encoder.reader(writing("?"), "?").read(tokens).answer == "a<s>b"


def test_shipped_settings_are_in_the_cache_key_and_not_in_the_identity(tiny_checkpoint, tmp_path):
    usual = opened(tiny_checkpoint, plain=True)
    model = shipping(do_sample=True, temperature=9.0, top_k=1)
    hot = opened(save_checkpoint(tmp_path, model), plain=True)
    assert hot.info.identity == usual.info.identity
    assert hot.info.cache_key != usual.info.cache_key
    assert ask(hot, writing("a", as_shipped=True)) == ask(usual, writing("a", as_shipped=True))


def test_settings_that_transformers_refuses_are_named(tmp_path):
    folder = save_checkpoint(tmp_path)
    (folder / "generation_config.json").write_text('{"do_sample": true, "temperature": 0.0}')
    with pytest.raises(GlotgateError, match=r"generation_config\.json: `temperature`"):
        ask(opened(folder, plain=True), writing("a", as_shipped=True))
