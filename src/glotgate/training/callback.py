"""`glotgate.GateCallback`. docs/python.md shows how to use it."""

import inspect
import math
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import copy
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_callback import CallbackHandler

from glotgate.errors import GlotgateError
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.declarations import InMemory
from glotgate.pipeline.options import RunOptions
from glotgate.report import causes, formats
from glotgate.report.folder import claimed
from glotgate.stats.false_alarms import share_of_look
from glotgate.training.looks import LOG, PREFIX, UNNAMED_START, TrainingGate, figures_of

ResultT = TypeVar("ResultT")
# The Trainer uploads nothing whose name starts with "_", and the results hold benchmark text.
FOLDER = "_glotgate"
_NOT_FOR_TRAINING = {"model", "revision", "adapter", "dtype", "endpoint", "ray", "backend"}
_NOT_FOR_TRAINING |= {"baseline", "release", "recording", "pinned", "history", "fail_fast"}
# By folder and thread.
_HOLDERS: "WeakValueDictionary[tuple[Path, int], GateCallback]" = WeakValueDictionary()


class GateCallback(TrainerCallback):
    """At each evaluation, gates the live model against the starting model, or against `golden`.

    With `stop`, a `fail` ends the training. `every` looks after that many steps instead. The other
    keywords are those of `glotgate.evaluate`.
    """

    def __init__(
        self, *, stop: bool = False, every: int | None = None, tokenizer: Any = None, **options: Any
    ) -> None:
        for key in options.keys() & _NOT_FOR_TRAINING:
            raise GlotgateError(f"GateCallback runs the model in training, so it takes no {key}.")
        if every is not None and (type(every) is not int or every < 1):
            raise GlotgateError(f"every is a number of steps, at least 1, and not {every!r}.")
        self._options = RunOptions.of({**options, "model": "the model in training"})
        self._stop, self._every, self._tokenizer = stop, every, tokenizer
        self._gate: TrainingGate | None = None
        self._looked_at: int | None = None
        self._held = ExitStack()
        self._state: TrainerState | None = None
        # By step, in the main process.
        self.decisions: dict[int, Decision] = {}

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        _require_whole_weights(args)
        folder = self._options.results or Path(args.output_dir or ".").absolute() / FOLDER
        model, step = self._model(kwargs), state.global_step
        share = share_of_look(1, self._planned_looks(args, state))
        # Checkpoints save this, so a resumed training finds its own starting model or none.
        saved: Any = state.stateful_callbacks
        fresh = UNNAMED_START if step else f"start-{uuid.uuid4().hex[:12]}"
        start = saved["glotgate"] = _in_main_process(state, lambda: saved.get("glotgate", fresh))
        gate = TrainingGate(self._options, folder, start)

        def begun() -> None:
            with ExitStack() as stack:
                self._take(folder, state, stack)
                gate.begin(model, share, step)
                self._held = stack.pop_all()

        _in_main_process(state, begun)
        self._gate, self._looked_at, self.decisions = gate, step, {}

    def _take(self, folder: Path, state: TrainerState, stack: ExitStack) -> None:
        """A training that raised never ended, and a notebook keeps it alive with its lock."""
        place = (folder.resolve(), threading.get_ident())
        if (earlier := _HOLDERS.get(place)) and earlier._state is not state:
            earlier._held.close()
        self._held.close()
        stack.enter_context(claimed(folder))
        _HOLDERS[place], self._state = self, state

    def on_evaluate(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if not self._every:
            kwargs.get("metrics", {}).update(self._look(args, state, control, kwargs))

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if self._every and state.global_step % self._every == 0:
            self._look(args, state, control, kwargs)

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        # By now, the model may be an earlier checkpoint.
        if not args.load_best_model_at_end:
            self._look(args, state, control, kwargs)
        self._gate = None
        self._held.close()

    def _look(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        given: Mapping[str, Any],
    ) -> Mapping[str, Any]:
        gate, step = self._gate, state.global_step
        # With several evaluation sets, one step is evaluated once for each.
        if gate is None or step == self._looked_at:
            return {}
        self._looked_at = step
        # The history outlives an interruption, so a resumed training goes on counting.
        number = 1 + sum(f"{PREFIX}/fail" in entry for entry in state.log_history)

        def looked() -> Mapping[str, Any]:
            share = share_of_look(number, self._planned_looks(args, state))
            decision = self.decisions[step] = gate.look(self._model(given), step, share)
            if not decision:
                why = formats.printable(" ".join(causes.of(decision.outcome)[:1]))
                LOG.warning("glotgate at step %s: %s. %s", step, decision.verdict, why)
            return figures_of(decision.outcome)

        figures = _in_main_process(state, looked)
        _log(figures, args, state, control)
        if self._stop and figures[f"{PREFIX}/fail"]:
            control.should_training_stop = True
        return figures

    def _planned_looks(self, args: TrainingArguments, state: TrainerState) -> int:
        if interval := self._every or (args.eval_strategy == "steps" and state.eval_steps):
            return math.ceil(state.max_steps / interval)
        return math.ceil(state.num_train_epochs) if args.eval_strategy == "epoch" else 1

    def _model(self, given: Mapping[str, Any]) -> InMemory:
        tokenizer = given.get("processing_class") if self._tokenizer is None else self._tokenizer
        return InMemory(given["model"], tokenizer, "trainer")


def _require_whole_weights(args: TrainingArguments) -> None:
    """Asked of the arguments, since these may shard the weights only once training has begun."""
    deepspeed = getattr(args, "hf_deepspeed_config", None)
    if args.fsdp or (deepspeed and deepspeed.is_zero3()):
        raise GlotgateError(
            "GateCallback needs all the weights in one process, and FSDP and DeepSpeed's stage 3 "
            "shard them. Gate the saved checkpoints instead, with `glotgate bisect`."
        )


def _in_main_process(state: TrainerState, work: Callable[[], ResultT]) -> ResultT:
    """Every process gets the result or the error, so that none is left waiting."""
    sent: list[Any] = [None, None]
    try:
        if state.is_world_process_zero:
            sent[0] = work()
    except Exception as error:
        sent[1] = str(error)
        raise
    finally:
        broadcast_object_list(sent)
    if sent[1] is not None:
        raise GlotgateError(sent[1])
    result: ResultT = sent[0]
    return result


def _log(
    figures: Mapping[str, Any],
    args: TrainingArguments,
    state: TrainerState,
    control: TrainerControl,
) -> None:
    """As `Trainer.log` does. A callback is not given the trainer, so its caller is looked up."""
    logs = {**figures, "epoch": state.epoch}
    state.log_history.append({**logs, "step": state.global_step})
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), CallbackHandler):
        frame = frame.f_back
    if frame:
        # A copy, since logging would cancel the trainer's own log of this step.
        frame.f_locals["self"].on_log(args, state, copy(control), logs)
