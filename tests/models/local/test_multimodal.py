"""Checkpoints that also take images are asked by their text side."""

import json

import pytest
import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, CLIPImageProcessorPil, LlavaProcessor

from glotgate.cli.tokens import encoder_of
from glotgate.errors import GlotgateError
from glotgate.models.engine import EnginePlan, in_process
from glotgate.models.interface import ChoiceRequest, Prompt
from glotgate.models.spec import ModelSpec
from tests.models.local.helpers import ask, expected_logprobs, logprobs, opened, writing
from tests.models.local.test_adapters import trained
from tests.support.multimodal import tiny_multimodal
from tests.support.tiny import CHAT_TEMPLATE, save_checkpoint, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore")
# Cohere's text class gives other logits than the whole, and Qwen3-VL has no text class.
PATHS = {
    "mistral3": "packed",
    "smolvlm": "packed",
    "qwen3_5": "branched",
    "llama4": "branched",
    "cohere2_vision": "packed",
    "qwen3_vl": "packed",
}


@pytest.mark.parametrize("model_type", PATHS)
def test_the_text_side_answers_as_the_whole_does_with_and_without_an_adapter(model_type, tmp_path):
    whole = tiny_multimodal(model_type)
    folder = save_checkpoint(tmp_path / "model", whole)
    backend, expected = opened(folder), expected_logprobs(whole)
    assert backend.info.runtime["path"] == PATHS[model_type]
    assert logprobs(backend) == pytest.approx(expected, abs=1e-3)
    prompt = torch.tensor([tiny_tokenizer().encode("Salam")])
    written = whole.generate(prompt, max_new_tokens=3, do_sample=False)[0, prompt.shape[1] :]
    [answer] = ask(backend, writing("Salam", max_new_tokens=3))
    assert answer.output == tiny_tokenizer().decode(written).removesuffix("</s>")
    assert encoder_of(ModelSpec(str(folder))).identity.items() <= backend.info.identity.items()

    adapted = expected_logprobs(trained(whole, tmp_path / "lora"))
    found = logprobs(opened(folder, adapter=tmp_path / "lora", plain=True))
    assert found == pytest.approx(adapted, abs=1e-3)
    assert adapted != pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("model_type", ["gemma3", "mistral3", "qwen3_5"])
def test_an_adapter_may_have_been_trained_on_the_text_side_alone(model_type, tmp_path):
    whole = tiny_multimodal(model_type)
    folder = save_checkpoint(tmp_path / "model", whole)
    config = whole.config.text_config
    text = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)](config)
    text.model, text.lm_head = whole.model.language_model, whole.lm_head
    expected = expected_logprobs(trained(text, tmp_path / "lora"))
    assert logprobs(opened(folder, adapter=tmp_path / "lora")) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("model_type", "dtype", "tolerance"), [("gemma3", "auto", 1e-4), ("mistral3", "bfloat16", 0.02)]
)
def test_dora_runs_on_a_bfloat16_checkpoint(model_type, dtype, tolerance, tmp_path):
    folder = save_checkpoint(tmp_path / "model", tiny_multimodal(model_type).bfloat16())
    whole = tiny_multimodal(model_type)
    for parameter in whole.parameters():
        parameter.data = parameter.data.bfloat16().float()
    expected = expected_logprobs(trained(whole, tmp_path / "dora", use_dora=True))
    backend = opened(folder, adapter=tmp_path / "dora", dtype=dtype)
    assert backend.info.runtime["path"] == "packed"
    assert logprobs(backend) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize(
    ("model_type", "message"),
    [("paligemma", "reads a text in both directions"), ("blip", "does not run on text alone")],
)
def test_a_model_that_cannot_be_scored_on_text_is_refused(model_type, message, tmp_path):
    with pytest.raises(GlotgateError, match=message):
        opened(save_checkpoint(tmp_path, tiny_multimodal(model_type)))


# It reads a message as LLaVA's does.
PARTS_TEMPLATE = CHAT_TEMPLATE.replace(
    "{{ message.content }}",
    "{% for part in message.content | selectattr('type', 'equalto', 'text') %}"
    "{{ part.text }}{% endfor %}",
)


@pytest.mark.parametrize("template", [CHAT_TEMPLATE, PARTS_TEMPLATE], ids=["strings", "parts"])
@pytest.mark.parametrize("holder", ["tokenizer", "processor"])
def test_a_processors_chat_template_prints_every_message(tmp_path, template, holder):
    model, tokenizer = tiny_multimodal("llava"), tiny_tokenizer()
    tokenizer.chat_template = template if holder == "tokenizer" else None
    folder = save_checkpoint(tmp_path, model, tokenizer)
    if holder == "processor":
        (folder / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    request = ChoiceRequest(Prompt("Salam", chat=True, system="Be brief."), ("a", "b"))
    backend = opened(folder, plain=True)
    [answer] = ask(backend, request)
    assert answer.prompt == "system:\nBe brief.<|end|>\nuser:\nSalam<|end|>\nassistant:\n"
    assert encoder_of(ModelSpec(str(folder))).identity.items() <= backend.info.identity.items()

    processor = LlavaProcessor(CLIPImageProcessorPil(), tokenizer, chat_template=template)
    with in_process(model, processor, EnginePlan(ModelSpec("unused", plain=True))) as models:
        assert models.candidate.ask([request])[0].prompt == answer.prompt
