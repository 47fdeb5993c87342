"""Finding the first checkpoint of a training run that fails the gate."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from glotgate.errors import GlotgateError, some
from glotgate.report import causes, queries
from glotgate.verdict.outcomes import RunOutcome

_MARKS = ("config.json", "adapter_config.json")
# Gates a checkpoint on these cells, or on all of them.
Trial = Callable[[Path, Collection[str] | None], RunOutcome]


@dataclass
class Bisection:
    # None where the last checkpoint passes.
    first_bad: Path | None = None
    # It passes the whole gate. None where that is the baseline itself.
    last_good: Path | None = None
    # Those that fail in the earliest checkpoint that failed the whole gate.
    cells: list[str] = field(default_factory=list)
    # Checkpoints between the two that could not be judged. The break may be in one of them.
    undecided: list[Path] = field(default_factory=list)


def checkpoints_in(folder: Path) -> list[Path]:
    """In the order of the numbers in their names."""
    if not folder.is_dir():
        raise GlotgateError(f"{folder} is not a folder. Give the one that holds the checkpoints.")
    found = [path for path in folder.iterdir() if _is_checkpoint(path)]
    # The Trainer's own names outrank others, such as `best-2` or `merged-v1`.
    found = [path for path in found if re.fullmatch(r"checkpoint-\d+", path.name)] or found
    if not found:
        raise GlotgateError(f"{folder} holds no numbered checkpoint, such as checkpoint-500.")
    if len({re.sub(r"\d+", "", path.name) for path in found}) > 1:
        names = some(sorted(path.name for path in found), 5)
        raise GlotgateError(f"The order of {names} is unclear: they differ in more than numbers.")
    return sorted(found, key=lambda path: [int(n) for n in re.findall(r"\d+", path.name)])


def bisect(checkpoints: Sequence[Path], trial: Trial) -> Bisection:
    """It assumes a single break: that every checkpoint after a bad one is bad."""
    last = trial(checkpoints[-1], None)
    if last.verdict == "pass":
        return Bisection(last_good=checkpoints[-1])
    if last.verdict == "incomplete":
        said = [f"The last checkpoint, {checkpoints[-1]}, is incomplete.", *causes.of(last)[:1]]
        raise GlotgateError(" ".join(said))
    found = Bisection(first_bad=checkpoints[-1], cells=_failing_cells(last))
    suspects, n_cells = list(checkpoints[:-1]), len(last.cells)
    # These did not fail in `found.cells`, which are quicker to run than the whole gate.
    screened: list[Path] = []
    while untried := [each for each in suspects if each not in found.undecided]:
        ahead = [each for each in untried if each not in screened]
        middle = ahead[len(ahead) // 2] if ahead else untried[-1]
        at, narrow = suspects.index(middle), bool(ahead) and 0 < len(found.cells) < n_cells
        outcome = trial(middle, found.cells if narrow else None)
        if narrow and outcome.verdict != "fail":
            screened += suspects[: at + 1]
            continue
        # A cell fails whatever else runs, but an average over some cells is not the gate's.
        if narrow and not any(cell.verdict == "fail" for cell in outcome.cells):
            outcome, narrow = trial(middle, None), False
        if outcome.verdict == "fail":
            found.first_bad, suspects = middle, suspects[:at]
            if not narrow:
                found.cells, screened = _failing_cells(outcome), []
        elif outcome.verdict == "pass":
            found.last_good, suspects = middle, suspects[at + 1 :]
        else:
            found.undecided.append(middle)
    found.undecided = suspects
    return found


def _is_checkpoint(path: Path) -> bool:
    whole = path.suffix.lower() == ".gguf" or any((path / name).is_file() for name in _MARKS)
    damaged = path.is_dir() and re.fullmatch(r"checkpoint-\d+", path.name)
    return bool(damaged or (whole and re.search(r"\d", path.name)))


def _failing_cells(outcome: RunOutcome) -> list[str]:
    """With every cell of an average that fails, since that may have failed before any cell did."""
    cells = [cell for cell in outcome.cells if cell.verdict == "fail"]
    for check in queries.blocking(outcome.checks):
        pool = [each for each in outcome.cells if getattr(each, check.kind) == check.subject]
        if check.verdict == "fail":
            cells += pool
    return list(dict.fromkeys(cell.id for cell in cells))
