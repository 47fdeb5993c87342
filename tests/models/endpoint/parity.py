"""Requests whose served answers must equal a local run's, and the comparison."""

from contextlib import closing

import pytest

from glotgate.models.interface import (
    ChoiceAnswer,
    ChoiceRequest,
    Likelihood,
    LikelihoodRequest,
    Prompt,
    Shot,
    Turn,
)
from glotgate.models.spec import ModelSpec
from tests.models.endpoint.asking import ask

SHOTS = (Shot("English: cat\nFrench:", "chat"), Shot("واش؟", "آه"))
PLAIN = [Prompt("Answer:"), Prompt("ጥያቄ፦ ሰላም\n", SHOTS)]
HISTORY = (Turn("user", "Hi"), Turn("assistant", "Hello"))
CHATS = [Prompt("Well?", SHOTS, chat=True, system="Be brief.", history=HISTORY)]
CHOICE_SETS = [("A", "B", "C"), ("a", "a he", "ሰላም", "አይ 🙂")]
TEXTS = ["he said a word", "ሰላም 🙂 x", "\nnew line"]


def choices_after(prompts):
    return [ChoiceRequest(prompt, choices) for prompt in prompts for choices in CHOICE_SETS]


def texts_after(prompts):
    return [LikelihoodRequest(text, prompt) for prompt in prompts for text in TEXTS]


def locally(name, requests):
    from glotgate.models.local.backend import open_local

    with closing(open_local(ModelSpec(str(name), devices=("cpu",), plain=True))) as local:
        return ask(local, requests)


def assert_as_local(backend, checkpoint, requests):
    """Returns the served answers and the local ones."""
    answers = ask(backend, requests), locally(checkpoint, requests)
    for served, local in zip(*answers, strict=True):
        _assert_same(served, local)
    return answers


def _assert_same(served, local):
    if local is None:
        assert served is None
    elif isinstance(local, Likelihood):
        assert served.lengths == local.lengths
        assert served.bits == pytest.approx(local.bits, abs=0.002)
        assert served.log_rank in (None, pytest.approx(local.log_rank, rel=1e-3))
    elif isinstance(local, ChoiceAnswer):
        assert served.logprobs == pytest.approx(local.logprobs, abs=0.002)
        assert vars(served) | {"logprobs": ()} == vars(local) | {"logprobs": ()}
    else:
        _assert_same(getattr(served, "likelihood", None), getattr(local, "likelihood", None))
        assert vars(served) | {"likelihood": None} == vars(local) | {"likelihood": None}
