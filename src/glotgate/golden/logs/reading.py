"""Finding logs, choosing among a folder's runs, and making records of their tasks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from glotgate.data.languages import UNDETERMINED
from glotgate.data.task_names import TaskLanguages, languages_of_task
from glotgate.errors import GlotgateError, some
from glotgate.golden.logs import inspect, lm_eval
from glotgate.golden.logs.logged import LoggedRun, understanding
from glotgate.golden.logs.readers import Job, Read, read_tasks
from glotgate.golden.model import ModelSummary
from glotgate.golden.record import CellRecord
from glotgate.golden.record_set import RecordSet
from glotgate.hashing import fingerprint
from glotgate.tasks.foreign import TOOLS

_SET_LANGUAGES = "[task_languages] in glotgate.toml"
_OF_LOGS = "log-"
_OUT_OF_DATE = (
    "Other tasks were later repeated and this one was not, so it may be of other weights. Run it "
    "again, or give a folder of the runs that belong together."
)


@dataclass(frozen=True)
class Logs:
    tool: str
    records: RecordSet
    # By cell id, for every task: also those that have no record.
    languages: Mapping[str, str]
    # By cell id: why its evidence is missing, or is not whole.
    lacking: Mapping[str, str]
    # What was inferred or chosen, for the user to check.
    notes: Sequence[str]


def find_logs(path: Path) -> list[Path]:
    """The file itself, or those in a folder and its subfolders. lm-eval makes one for a model."""
    files = [path] if path.is_file() else [*path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")]
    samples = {m["date"]: each for each in files if (m := lm_eval.SAMPLES.fullmatch(each.name))}
    logs = [each for each in files if _is_log(each)]
    # Samples that have lost their results file may be those of the newest run.
    alone = [own for date, own in samples.items() if not any(date in log.name for log in logs)]
    if not (logs or alone):
        lm_eval.refuse_renamed(files)
    return sorted([*logs, *alone])


def read_logs(
    paths: Sequence[Path],
    chosen_languages: Mapping[str, str],
    directions: Mapping[str, str],
    confidential: Collection[str],
) -> Logs:
    """`confidential` names the tasks whose records are to be sealed."""
    runs = sorted((_read_run(path, directions) for path in paths), key=_age, reverse=True)
    if len(models := sorted({f"{run.model} ({run.tool})" for run in runs})) > 1:
        raise GlotgateError(
            f"These logs are of {len(models)} models: {some(models)}. Give the folder or file of "
            "one."
        )
    tool, taken = runs[0].tool, _latest(runs)
    names = sorted({name for run in runs for name in run.tasks})
    languages = {name: languages_of_task(name, chosen_languages) for name in names}
    jobs = [Job(name, taken[name], languages[name], name in confidential) for name in sorted(taken)]
    found = read_tasks(jobs)
    read = {f"{tool}/{name}": found.get(name, Read(None, _OUT_OF_DATE)) for name in names}
    records = [each.record for each in read.values() if each.record]
    lacking = {id_: each.lack for id_, each in read.items() if each.lack}
    model = _model_of(list(taken.values()), records)
    notes = [*_language_notes(languages), *_run_notes(runs, taken)]
    return Logs(
        tool,
        RecordSet.of(replace(each, header=replace(each.header, model=model)) for each in records),
        {f"{tool}/{name}": own.under_test for name, own in languages.items()},
        lacking,
        notes,
    )


def tool_of(records: RecordSet) -> str | None:
    """The tool whose logs these records were made from, if they were."""
    weights = records.model.identity.get("weights", "") if records.model else ""
    tools = {cell.benchmark for cell in records.cells.values()}
    return min(tools) if weights.startswith(_OF_LOGS) and tools <= set(TOOLS) else None


def _is_log(path: Path) -> bool:
    return inspect.is_log(path) or bool(lm_eval.RESULTS.fullmatch(path.name))


def _read_run(path: Path, directions: Mapping[str, str]) -> LoggedRun:
    with understanding(path):
        if inspect.is_log(path):
            return inspect.read_run(path, directions)
        return lm_eval.read_run(path)


def _age(run: LoggedRun) -> tuple[str, int]:
    """Inspect's dates are to the second."""
    return run.date, run.path.stat().st_mtime_ns


def _latest(runs: Sequence[LoggedRun]) -> dict[str, LoggedRun]:
    """By task, from runs that are given newest first.

    Runs of different tasks are parts of one round. A task that is run again opens the next, and
    the weights may have changed by then. An attempt that was retried is in no round.
    """
    final = {run.attempt_of or run.path: run for run in reversed(runs)}
    taken: dict[str, LoggedRun] = {}
    for run in sorted(final.values(), key=_age):
        if not taken.keys().isdisjoint(run.tasks):
            taken = {}
        taken |= dict.fromkeys(run.tasks, run)
    return taken


def _model_of(runs: Sequence[LoggedRun], records: Sequence[CellRecord]) -> ModelSummary:
    """A log names a folder, whose weights may have changed. So a model is known by its answers."""
    said = defaultdict(set)
    for key, value in (pair for run in runs for pair in run.identity.items()):
        said[key].add(value)
    answers = [
        fingerprint(each.header.scores, [item.get("output") for item in each.items])
        for each in records
    ]
    identity = {key: ", ".join(sorted(values)) for key, values in sorted(said.items())}
    name = runs[0].model_name if runs else "no model"
    identity["weights"] = f"{_OF_LOGS}{fingerprint(identity, answers)}"
    return ModelSummary(name=name, identity=identity)


def _language_notes(languages: Mapping[str, TaskLanguages]) -> Iterator[str]:
    by_codes = defaultdict(list)
    for name, own in languages.items():
        if own.is_inferred:
            by_codes[" to ".join(own.codes)].append(name)
    unknown = by_codes.pop(UNDETERMINED, None)
    if by_codes:
        listed = "; ".join(f"{codes} for {some(names)}" for codes, names in by_codes.items())
        yield f"Languages were inferred from names: {listed}. Correct any under {_SET_LANGUAGES}."
    if unknown:
        yield (
            f"The names of {some(unknown)} show no language, so they are pooled as one and their "
            f"outputs' language is not checked. Set it under {_SET_LANGUAGES}."
        )


def _run_notes(runs: Sequence[LoggedRun], taken: Mapping[str, LoggedRun]) -> Iterator[str]:
    used = sorted({run.path: run.date[:19] for run in taken.values()}.values())
    if len(runs) > 1 and used:
        dates = used[0] if used[0] == used[-1] else f"{used[0]} to {used[-1]}"
        yield (
            f"Of {len(runs)} runs in {runs[0].path.parent.name}, the latest of each task was read: "
            f"{dates}."
        )
