"""Waivers: drops that a user has accepted in one model, each with a bound and a reason."""

import math
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from glotgate.errors import GlotgateError
from glotgate.files import locked, write_whole
from glotgate.golden.record import CellRecord, Header
from glotgate.golden.record_file import dumps
from glotgate.hashing import fingerprint
from glotgate.stats.figures import NEGLIGIBLE
from glotgate.toml_table import TomlTable
from glotgate.verdict.findings import Finding
from glotgate.verdict.outcomes import CellOutcome

FILE = "waivers.json"


class Waiver(TomlTable):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    # The name is for the reader. The identity decides.
    model: str
    identity: dict[str, str]
    # By cell id, and then by metric or symptom: the largest drop that is accepted.
    bounds: dict[str, dict[str, Annotated[float, Field(ge=0, strict=True)]]]
    # By cell id, `basis_of` the golden that the drops were measured from. Older files lack it.
    basis: dict[str, str] = Field(default_factory=dict)
    # Declared differences, each one's sentence by its key. They hold for any weights.
    differences: dict[str, str] = Field(default_factory=dict)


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
    # A link stays one, and several goldens may share the file behind it.
    path = (golden / FILE).resolve()

    def rest(old: Waiver) -> Waiver:
        taken = waiver.bounds if old.identity == waiver.identity else {}
        bounds = {id_: each for id_, each in old.bounds.items() if id_ not in taken}
        basis = {id_: each for id_, each in old.basis.items() if id_ in bounds}
        return old.model_copy(update={"bounds": bounds, "basis": basis})

    with locked(path.parent):
        kept = [each for each in map(rest, read_waivers(golden)) if each.bounds or each.differences]
        write_whole(path, _WaiverFile(waivers=(*kept, waiver)).model_dump_json(indent=1) + "\n")
    return golden / FILE


def drops_in(cell: CellOutcome) -> dict[str, float]:
    """By metric or symptom, how much worse it is than the golden, rounded up."""
    return {
        check.metric: math.ceil(1000 * check.drop) / 1000
        for check in cell.checks
        if check.drop > NEGLIGIBLE
    }


def basis_of(golden: CellRecord) -> str:
    """What a drop is measured from. A baseline that is run again, with other noise, is the same."""
    cell = golden.header
    if not cell.store_outputs:
        # A hash of the items could be matched by guessing them, and one of the sealed file cannot.
        return fingerprint(dumps(golden))
    items = sorted((item["id"], item["data"], item["prompt"]) for item in golden.items)
    # Only its scores tell one unnamed model on a server from another.
    scores = None if "weights" in cell.model.identity else cell.scores
    return fingerprint(cell.model.identity, cell.settings, items, scores)


def waivers_of(waivers: Iterable[Waiver], cell_id: str, identity: dict[str, str]) -> list[Waiver]:
    return [each for each in waivers if cell_id in each.bounds and each.identity == identity]


def waiver_in_force(
    waivers: Sequence[Waiver],
    cell: Header,
    golden: CellRecord | None,
    basis: str | None,
    findings: Sequence[Finding],
) -> tuple[Waiver | None, list[str]]:
    """The waiver that covers the cell's drops, or warnings on why those for it do not.

    `basis` is None where nothing dropped.
    """
    if not (own := waivers_of(waivers, cell.id, cell.model.identity)):
        others = [each.model for each in waivers if cell.id in each.bounds]
        return None, [f"The waiver for {name} is void: this is another model." for name in others]
    # One with no basis dates from format 1, so it holds only until the cell is recorded again.
    implied = basis if golden and golden.format == 1 else None
    if basis and own[-1].basis.get(cell.id, implied) != basis:
        why = "was written for other items or another golden"
        renewal = shlex.join(["glotgate", "accept", "--cells", cell.id, "--reason", own[-1].reason])
        return None, [f"The waiver is void: it {why}. To accept this drop too, run: {renewal}"]
    bounds = own[-1].bounds[cell.id]
    drops = {each.metric: each.figures.drop for each in findings if each.metric in bounds}
    for name, drop in drops.items():
        if drop > bounds[name] + NEGLIGIBLE:
            return None, [
                f"The waiver is void: {name} is worse by {drop:.3f}, and only "
                f"{bounds[name]:g} was accepted."
            ]
    return own[-1] if any(drop > NEGLIGIBLE for drop in drops.values()) else None, []
