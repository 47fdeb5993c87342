"""glotgate's engine as a model for lm-eval. Importing this registers it there as `glotgate`."""

import logging
import os
import weakref
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

# First, since lm-eval lists its own models only if it knows of none yet.
import lm_eval.models  # noqa: F401
from lm_eval.api.model import LM
from lm_eval.api.registry import model_registry

from glotgate.errors import GlotgateError, unknown
from glotgate.models import engine
from glotgate.models.interface import Capability, Model
from glotgate.pipeline.models import engine_plan
from glotgate.pipeline.options import ModelOptions, RunOptions, ServerOptions, names_in
from glotgate.suites.suite import Suite
from glotgate.tasks import lm_eval_requests as asking

_LOG = logging.getLogger("glotgate")
_OPTIONS = names_in(ModelOptions, ServerOptions, but=("judge", "judge_endpoint", "judge_identity"))


class GlotgateLM(LM):  # type: ignore[misc]
    """`pretrained` is what `--model` takes, or a model in memory with its `tokenizer`.

    The keywords are the command line's options for a model or a server. The engine chooses its
    own batches, so lm-eval's sizes have no effect.
    """

    def __init__(
        self,
        pretrained: Any = None,
        tokenizer: Any = None,
        *,
        device: str | None = None,
        batch_size: object = None,
        max_batch_size: object = None,
        **options: Any,
    ) -> None:
        super().__init__()
        for name in options.keys() - _OPTIONS:
            raise unknown("option", name, _OPTIONS)
        in_memory = not isinstance(pretrained, str | os.PathLike | None)
        if tokenizer is not None and not in_memory:
            raise GlotgateError("tokenizer goes with a model in memory. A checkpoint has its own.")
        given = {"model": type(pretrained).__name__ if in_memory else pretrained}
        if device and not (in_memory or options.get("endpoint")) and _is_present(device):
            given["devices"] = device
        plan = engine_plan(RunOptions.of(given | options), Suite("lm-eval", ()), ())
        self._stack = stack = ExitStack()
        self.close = weakref.finalize(self, stack.close)
        if in_memory:
            self._model = stack.enter_context(
                engine.in_process(pretrained, tokenizer, plan)
            ).candidate
            return
        # The model loads while lm-eval reads its tasks.
        self._engine = engine.waiting_engine(plan, stack)
        self._engine.load(plan)

    def loglikelihood(self, requests: Sequence[Any]) -> list[Any]:
        if Capability.RANKS not in self._model.info.capabilities:
            # A document with one continuation is scored by whether that is greedy.
            if 1 in Counter((each.task_name, each.doc_id) for each in requests).values():
                raise GlotgateError(
                    "A task asks whether the model would write a given text, and this server "
                    "gives no token's rank. Run the model's files instead."
                )
            _LOG.warning("This server gives no ranks, so no choice counts as an `exact_match`.")
        return self._rated(requests)

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[Any]:
        return self._rated(requests)

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        return [each.output for each in asking.ask(self._model, asking.text_requests(requests))]

    def apply_chat_template(self, chat_history: Any, add_generation_prompt: bool = True) -> str:
        return asking.as_chat(chat_history, add_generation_prompt)

    def chat_template(self, chat_template: bool | str = False) -> str:
        """Its fingerprint, which is all that lm-eval's log needs."""
        return self._model.info.identity.get("template", "the server's")

    @property
    def tokenizer_name(self) -> str:
        """It keys lm-eval's cache of contexts, which are the same for any of our models."""
        return "glotgate"

    def get_model_info(self) -> dict[str, str]:
        return {"model_dtype": self._model.info.identity.get("dtype", "")}

    @cached_property
    def _model(self) -> Model:
        for warning in self._engine.wait_until_ready().warnings:
            _LOG.warning("%s", warning)
        return self._stack.enter_context(engine.connect(self._engine.address, "lm-eval")).candidate

    def _rated(self, requests: Sequence[Any]) -> list[Any]:
        answers = asking.ask(
            self._model, [asking.likelihood_request(each.args) for each in requests]
        )
        pairs = zip(requests, answers, strict=True)
        return [asking.result_of(request.request_type, answer) for request, answer in pairs]


def _is_present(device: str) -> bool:
    """lm-eval's command names a GPU by default, also on a machine that has none."""
    import torch

    return not device.startswith("cuda") or torch.cuda.is_available()


if "glotgate" not in model_registry:
    model_registry.register("glotgate")(GlotgateLM)
