"""Waivers: drops that a user has accepted in one model, each with a bound and a reason."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from glotgate.errors import GlotgateError
from glotgate.files import write_whole
from glotgate.stats.signflip import NEGLIGIBLE
from glotgate.toml_table import TomlTable
from glotgate.verdict.outcomes import CellOutcome, Check, verdict_of

FILE = "waivers.json"


class Waiver(TomlTable):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    # The name is for the reader. The identity decides.
    model: str
    identity: dict[str, str]
    # By cell id, and then by metric or symptom: the largest drop that is accepted.
    bounds: dict[str, dict[str, Annotated[float, Field(ge=0, strict=True)]]]


class _WaiverFile(TomlTable):
    format: Literal[1] = 1
    waivers: tuple[Waiver, ...]


def read_waivers(golden: Path) -> tuple[Waiver, ...]:
    path = golden / FILE
    try:
        return _WaiverFile.model_validate_json(path.read_text("utf-8-sig")).waivers
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f", {part}" for part in problem["loc"])
        raise GlotgateError(f"{path}{where}: {problem['msg']}.") from None
    except (OSError, ValueError) as error:
        raise GlotgateError(f"Cannot read {path}: {error}.") from error


def add_waiver(golden: Path, waiver: Waiver) -> Path:
    """It replaces what was waived for the same model in the same cells."""

    def rest(old: Waiver) -> Waiver:
        taken = waiver.bounds if old.identity == waiver.identity else {}
        bounds = {id_: each for id_, each in old.bounds.items() if id_ not in taken}
        return old.model_copy(update={"bounds": bounds})

    kept = [each for each in map(rest, read_waivers(golden)) if each.bounds]
    text = _WaiverFile(waivers=(*kept, waiver)).model_dump_json(indent=1)
    write_whole(golden / FILE, text + "\n")
    return golden / FILE


def drops_in(cell: CellOutcome) -> dict[str, float]:
    """By metric or symptom, how much worse it is than the golden, rounded up."""
    return {
        check.metric: math.ceil(1000 * check.drop) / 1000
        for check in cell.checks
        if check.drop > NEGLIGIBLE
    }


def waivers_of(waivers: Iterable[Waiver], cell_id: str, identity: dict[str, str]) -> list[Waiver]:
    return [each for each in waivers if cell_id in each.bounds and each.identity == identity]


def with_waivers(
    cell: CellOutcome, identity: dict[str, str], waivers: Sequence[Waiver]
) -> CellOutcome:
    """The cell with its accepted drops no longer blocking, or with a warning on why they do."""
    if not (own := waivers_of(waivers, cell.id, identity)):
        others = [each.model for each in waivers if cell.id in each.bounds]
        stale = [f"The waiver for {name} is void: this is another model." for name in others]
        return replace(cell, warnings=[*cell.warnings, *stale])
    waiver = own[-1]
    bounds = waiver.bounds[cell.id]
    covered = [check for check in cell.checks if check.metric in bounds and check.drop > NEGLIGIBLE]
    for check in covered:
        if check.drop > bounds[check.metric] + NEGLIGIBLE:
            void = (
                f"The waiver is void: {check.metric} is worse by {check.drop:.3f}, and only "
                f"{bounds[check.metric]:g} was accepted."
            )
            return replace(cell, warnings=[*cell.warnings, void])
    if not covered:
        return cell
    checks = [_waived(check) if check in covered else check for check in cell.checks]
    verdict = verdict_of(checks, cell.reasons)
    return replace(cell, verdict=verdict, checks=checks, waiver=waiver.reason)


def _waived(check: Check) -> Check:
    """A check that could never have failed has no drop to accept, and stays incomplete."""
    powerless = check.verdict == "incomplete" and not check.undecided
    return check if check.advisory or powerless else replace(check, advisory=True, waived=True)
