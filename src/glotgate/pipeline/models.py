"""Which models the options ask for, and whether they can do what the cells need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from glotgate.errors import GlotgateError, some
from glotgate.golden.model import ModelSummary
from glotgate.models.engine import EnginePlan
from glotgate.models.interface import Capability, ModelInfo
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.starting import models_named
from glotgate.suites.suite import Suite
from glotgate.tasks.base import Cell


def engine_plan(option: RunOptions, suite: Suite, cells: Sequence[Cell]) -> EnginePlan:
    named = models_named(option)
    if not option.model and (option.baseline or not suite.notice):
        raise GlotgateError(f"Give --model: the {suite.name} suite has no model of its own.")
    compares = not option.recording
    judged = any(c.benchmark.needs_judge or (c.benchmark.takes_judge and compares) for c in cells)
    return named if judged else replace(named, judge=None)


def summary_of(model: ModelInfo) -> ModelSummary:
    return ModelSummary(
        name=model.name,
        identity=dict(model.identity),
        runtime=dict(model.runtime),
        untested=list(model.untested),
    )


def require_capabilities(model: ModelInfo, cells: Sequence[Cell]) -> None:
    """Refuse, before any cell runs, a model that cannot do what is asked."""

    def needing(*wanted: Capability) -> list[Cell]:
        lacking = set(wanted) - model.capabilities
        return [cell for cell in cells if lacking & cell.benchmark.needs(cell.settings)]

    if unscorable := needing(Capability.CHOICES, Capability.CHAT_CHOICES):
        mode = " in chat mode" if Capability.CHOICES in model.capabilities else ""
        raise GlotgateError(
            f"The server gives no log-probabilities for a prompt{mode}, so choices cannot be "
            f"scored from them. {' '.join(_without_logprobs(unscorable))}"
        )
    if needing(Capability.PLAIN_PROMPTS):
        raise GlotgateError(
            "The server answers only chats. Use --chat, with a golden that was recorded that way."
        )
    if bare := needing(Capability.BARE_LIKELIHOOD):
        raise GlotgateError(
            f"{model.name} cannot give the likelihood of a text by itself. "
            f"Put {_benchmarks(bare)} in your suite's `exclude`."
        )


def template_warnings(model: ModelInfo, cells: Sequence[Cell]) -> Iterator[str]:
    """`cells` are as they will be asked."""
    plain = [
        cell
        for cell in cells
        if not cell.settings.chat
        and cell.benchmark.takes("chat", cell.settings)
        and cell.benchmark.needs(replace(cell.settings, chat=True)) <= model.capabilities
    ]
    if model.tuned_for_chat and plain:
        yield (
            f"{model.name} is tuned for chat, and {_benchmarks(plain)} asked it in plain text, as "
            "the golden, the suite or --no-chat says. To test it as a chat, record the golden "
            "with --chat."
        )


def _without_logprobs(cells: Sequence[Cell]) -> Iterator[str]:
    hidden = [cell for cell in cells if not cell.benchmark.takes("answers", cell.settings)]
    if len(hidden) < len(cells):
        yield "Use --answers generated, with a golden that was recorded that way."
    if hidden:
        yield f"Put {_benchmarks(hidden)} in your suite's `exclude`: it shows no choices."


def _benchmarks(cells: Sequence[Cell]) -> str:
    return some(list(dict.fromkeys(cell.benchmark.id for cell in cells)))
