"""`glotgate.evaluate` and `glotgate.gate`. docs/python.md shows how to use them."""

import logging
import os
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.files import find_settings
from glotgate.golden.record_set import RecordSet
from glotgate.golden.samples import is_own_text
from glotgate.metrics.divergence import KL
from glotgate.pipeline.decision import Decision, Folder, folder_of
from glotgate.pipeline.declarations import InMemory
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan, with_records
from glotgate.pipeline.run import Run
from glotgate.pipeline.stored import StoredRun, open_stored, with_tasks_owed
from glotgate.report import formats
from glotgate.settings import Project, load_project
from glotgate.tasks.foreign import TOOLS
from glotgate.verdict.cell import Judgement
from glotgate.verdict.decision import RunFacts, gate_of
from glotgate.verdict.outcomes import ChangeKind, RunOutcome
from glotgate.verdict.waivers import read_waivers

_LOG = logging.getLogger("glotgate")
# Options that `evaluate` would ignore, and what takes their place.
_NOT_FOR_EVALUATE = {
    "release": "Give it to glotgate.gate",
    "change": "Give it to glotgate.gate",
    "max_loss": "Give it to glotgate.gate",
    "baseline": "Evaluate it, and give that to glotgate.gate",
    "results": "Call write on the decision",
    "recording": "Call record on the evaluation",
    "snapshot_update": "Call record on the evaluation",
    **dict.fromkeys(("fail_fast", "pinned", "history", "notify"), "Use pytest evals"),
}
_ONLY_FOR_LOADING = ("revision", "adapter", "dtype", "endpoint", "ray")
_NO_RECORDS = (
    "That run failed early, against another golden or on other terms, and kept no records to "
    "judge again. Run the model again."
)


@dataclass(frozen=True)
class CellScores:
    id: str
    n: int
    metrics: dict[str, float]
    # The percentage of outputs with each symptom.
    health: dict[str, float]


class Evaluation:
    """A model's answers to a suite, scored and not yet compared with any other's."""

    def __init__(self, run: Run, in_memory: InMemory | None = None) -> None:
        # Weak, so that an evaluation keeps no weights in memory.
        self._borrowed = in_memory and (weakref.ref(in_memory.model), in_memory.tokenizer)
        self._plan, self._records, self._facts = run.plan, run.records, run.facts
        self.cells = {
            id_: CellScores(id_, cell.n, dict(cell.scores), dict(cell.health))
            for id_, cell in self._records.cells.items()
        }

    def record(self, folder: Folder | None = None) -> Decision:
        """Make this the golden in `folder`, which is the suite's own by default."""
        path = self._plan.own_golden if folder is None else folder_of(folder, "golden")
        facts = replace(self._facts, recording=True)
        decision = Decision(self._with_own_text(), RecordSet.open(path), self._plan.policy, facts)
        decision.record_whole(path)
        for warning in decision.warnings:
            _LOG.warning("%s", formats.printable(warning))
        return decision

    def _with_own_text(self) -> RecordSet:
        """Where `divergence` scored an earlier golden's text, the model now writes its own."""
        records = {id_: each for id_ in self.cells if (each := self._records.read(id_))}
        scored = (id_ for id_, each in records.items() if KL in each.header.signatures)
        if not (ids := [id_ for id_ in scored if not is_own_text(records[id_])]):
            return self._records
        in_memory = self._borrowed and InMemory(self._borrowed[0](), self._borrowed[1])
        if in_memory is None or in_memory.model is not None:
            with tempfile.TemporaryDirectory(prefix="glotgate-") as empty:
                written = (
                    Run(replace(self._plan, golden_folder=Path(empty)), ids)
                    .answer(in_memory)
                    .records
                )
            if written.model == self._records.model:
                records |= {id_: each for id_ in ids if (each := written.read(id_))}
                return RecordSet.of(records.values()).declaring(self._records.declaration)
        raise GlotgateError(
            "The golden is unchanged. The model must write its own text for `divergence`, and has "
            "changed or gone since it was evaluated. Evaluate it again, and record at once."
        )

    def __repr__(self) -> str:
        model = self._facts.model.name if self._facts.model else ""
        cells = formats.count(len(self.cells), "cell")
        return f"<Evaluation of {model} on {self._facts.suite}: {cells}>"


def evaluate(model: Any = None, *, tokenizer: Any = None, **options: Any) -> Evaluation:
    """Run a suite on a model: a folder, a Hub id, a GGUF file, a served name, or one in memory.

    The keywords are the command line's options, and `cells`, a list of ids or patterns.
    Anything that keeps a cell from being scored raises `GlotgateError`.
    """
    for key in options.keys() & _NOT_FOR_EVALUATE.keys():
        raise GlotgateError(f"evaluate takes no {key}. {_NOT_FOR_EVALUATE[key]} instead.")
    borrowed = None if model is None or isinstance(model, str | os.PathLike) else model
    _check_borrowing(borrowed, tokenizer, options)
    name = model if borrowed is None else type(borrowed).__name__
    plan = Plan.of(RunOptions.of({**options, "model": name}), Path.cwd())
    plan = replace(plan, is_gated=False)
    in_memory = None if borrowed is None else InMemory(borrowed, tokenizer)
    return Evaluation(Run(plan).answer(in_memory), in_memory)


def gate(
    new: Evaluation | Folder | StoredRun,
    against: Evaluation | Folder | StoredRun | None = None,
    *,
    release: bool = False,
    change: ChangeKind | None = None,
    max_loss: float | None = None,
    settings: Folder | None = None,
    data: Folder | None = None,
) -> Decision:
    """Decide whether `new` is worse than `against`, which is the suite's golden by default.

    Each is an evaluation, the folder of a golden or of a run's results, or the logs of lm-eval or
    Inspect. Stored confidential cells open only with their data: `data` is its folder, if the
    suite names none.
    """
    given = {"release": release, "change": change, "max_loss": max_loss}
    options = RunOptions.of(given | {"settings": settings, "data": data})
    early = None
    if isinstance(new, Evaluation):
        records, facts, plan = new._records, new._facts, new._plan
        policy, golden = plan.policy, plan.own_golden
        named, project = plan.options.golden, plan.project
        if options.settings:
            policy = load_project(options.settings).policy.for_suite(facts.suite)
    else:
        project = load_project(options.settings or find_settings(Path.cwd()))
        stored = _stored(new, "new", project).opened_in(project, options.data)
        early = stored.outcome if stored.failed_early else None
        records, facts = stored.records, stored.facts
        policy, golden = stored.policy_in(project), project.root / "golden" / facts.suite
        named = None
    if against is None:
        older = StoredRun(RecordSet.open(named or with_records(golden, facts.suite)))
    elif isinstance(against, Evaluation):
        older = StoredRun(against._records)
    else:
        older = _stored(against, "against", project)
        # A golden has its own waivers. Any other run is a baseline, and takes the suite's.
        golden = golden if older.outcome else older.records.folder or golden
    old = older.records
    policy = policy.with_change(options.change, options.max_loss)
    policy = replace(policy, waivers=read_waivers(golden))
    if early:
        facts = _with_early_failure(facts, early, old, options)
    if facts.suite in TOOLS:
        facts = with_tasks_owed(facts, records, older, policy)
    gate_of(old, policy, facts).golden.require_one_model()
    return Decision(records, old, policy, replace(facts, release=options.release)).settled()


def _stored(given: Folder | StoredRun, name: str, project: Project) -> StoredRun:
    if isinstance(given, StoredRun):
        return given
    return open_stored(folder_of(given, name), project, needs_records=name == "against")


def _with_early_failure(
    facts: RunFacts, run: RunOutcome, old: RecordSet, options: RunOptions
) -> RunFacts:
    """It cannot be judged again. So it stands, unless it is now gated on other terms."""
    was, now = run.golden_model, old.model
    is_other_golden = was and now and was.identity != now.identity
    is_other_change = options.change not in (None, run.change)
    if is_other_golden or is_other_change or options.max_loss not in (None, run.max_loss):
        return replace(facts, troubles=[_NO_RECORDS], suite_cells=old.cells)
    judgements = {cell.id: Judgement(cell) for cell in run.cells}
    refused = [] if run.cells else run.differences
    return replace(
        facts, judgements=judgements, refused=refused, troubles=run.troubles, suite_cells=old.cells
    )


def _check_borrowing(model: object, tokenizer: object, options: Mapping[str, Any]) -> None:
    if model is None and tokenizer is not None:
        raise GlotgateError("tokenizer goes with a model in memory. A checkpoint has its own.")
    for key in _ONLY_FOR_LOADING if model is not None else ():
        if options.get(key) not in (None, "auto"):
            raise GlotgateError(f"A model in memory is used as it is, so it takes no {key}.")
