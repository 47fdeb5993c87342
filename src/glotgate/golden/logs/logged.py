"""A task as a tool logged it, and its record."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from glotgate.data.sources import DataFiles
from glotgate.data.task_names import TaskLanguages
from glotgate.errors import GlotgateError
from glotgate.golden.record import CellRecord
from glotgate.golden.recorder import record_of
from glotgate.golden.symptoms import CUT_OFF
from glotgate.models.interface import ModelInfo, Models
from glotgate.models.quantisation_names import quantisation_in
from glotgate.tasks.base import Benchmark, Cell, CellRun, Item, Question, Responses, Settings
from glotgate.tasks.foreign import LM_EVAL, variant_of

_DTYPE = re.compile(r"\b(?:torch_)?dtype\W+(?:torch\.)?(b?float\d+|half)")
_QUANTISED = re.compile(
    r"(load_in_[48]bit|autogptq|gptqmodel|gguf_file|quantization|kv_cache_dtype)\W+([\w./-]+)"
)


@dataclass(frozen=True)
class LoggedTask:
    questions: Sequence[Question]
    responses: Responses
    settings: Settings
    # Before any limit.
    total_items: int
    # What scores its outputs. None if it generates none.
    scored_by: Sequence[str] | None
    # Why it is not whole.
    lack: str | None = None
    # The keys of the scores that are only assumed to be better when higher.
    undirected: Sequence[str] = ()


@dataclass(frozen=True)
class LoggedRun:
    """One results file of lm-eval, or one log of Inspect."""

    tool: str
    path: Path
    # Sorts by time.
    date: str
    model: str
    # What the log says of the model, beside its name.
    identity: Mapping[str, str]
    # How to read each task, by its name. Only those that are compared are read.
    tasks: Mapping[str, Callable[[], LoggedTask]]
    # What its retries share with it.
    attempt_of: str | None = None

    @property
    def model_name(self) -> str:
        """A golden holds no machine's path."""
        is_path = self.model.startswith(("/", ".", "~")) or self.model.count("/") > 2
        return (PurePosixPath(self.model).name if is_path else self.model) or "a model"


def form_of(model: str, arguments: object) -> dict[str, str]:
    """Its dtype and quantisation. Only known words are copied, since arguments may hold a key."""
    given = str(arguments)
    ways = [
        quantisation_in(value) or way
        for way, value in _QUANTISED.findall(given)
        if value.lower() not in ("false", "none", "auto")
    ]
    known = {
        "dtype": "+".join(_DTYPE.findall(given)).replace("half", "float16"),
        "quantization": "+".join(sorted({quantisation_in(model), *ways} - {""})),
    }
    return {key: value for key, value in known.items() if value}


class _Replay(Benchmark):
    def __init__(self, tool: str, family: str, task: LoggedTask) -> None:
        self.id, self.corpus, self._task = tool, family, task

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return [question.item for question in self._task.questions]

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        return self._task.responses


@contextmanager
def understanding(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GlotgateError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        lacks = f"it lacks {error}" if isinstance(error, KeyError) else type(error).__name__
        raise GlotgateError(
            f"The run in {path} is damaged, or is from too old a version of its tool ({lacks})."
        ) from error


def record_of_task(
    tool: str, name: str, task: LoggedTask, languages: TaskLanguages, *, confidential: bool
) -> CellRecord:
    variant = variant_of(name, languages, task.scored_by)
    cell = Cell(_Replay(tool, languages.family, task), variant, task.settings)
    run = CellRun(cell, ModelInfo("", {}), task.questions, task.responses, task.total_items)
    record = record_of(run, store_outputs=not confidential)
    # lm-eval does not log what ended an output.
    unknown = CUT_OFF if tool == LM_EVAL else None
    health = {key: rate for key, rate in record.header.health.items() if key != unknown}
    scores = record.header.scores
    undirected = [name for name in scores if name.removesuffix(":mean") in task.undirected]
    return replace(record, header=replace(record.header, health=health, undirected=undirected))
