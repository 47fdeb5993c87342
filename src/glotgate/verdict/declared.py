"""What follows when a model declares itself otherwise than the approved one did."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from glotgate.errors import GlotgateError, some
from glotgate.files import bundled
from glotgate.golden.record import Header
from glotgate.golden.record_set import RecordSet
from glotgate.hashing import fingerprint
from glotgate.models.declared.comparing import differences, not_compared
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.difference import Difference
from glotgate.tasks.base import Variant
from glotgate.tasks.likelihood import LIKELIHOOD_METRICS
from glotgate.tasks.replies import SOUND_REPLIES
from glotgate.tasks.tool_calls import CALL_MATCH
from glotgate.verdict.cell import Gate
from glotgate.verdict.change import Change, has_same_weights
from glotgate.verdict.outcomes import CellOutcome, DeclaredDifference, DifferenceStatus, Verdict
from glotgate.verdict.policy import Policy

MOST_CAUSES = 6
ACCEPT = "If that is meant, run `glotgate accept --reason WHY`, and then the gate again."
# Keys of a model's identity, which is all that a golden without a declaration has.
_HASHED = {
    "tokenizer": "tokenizer",
    "template": "chat template",
    "config": "config",
    "end_tokens": "end tokens",
    "bos": "BOS",
}
_NOTES = {
    "shown": "The cells of this run exercise a change",
    "waived": "A change is accepted in waivers.json",
    "accepted": "The recording accepts this",
}


@dataclass(frozen=True)
class Declared:
    """The part of a verdict that needs no inference."""

    differences: Sequence[DeclaredDifference] = ()
    reasons: Sequence[str] = ()
    untested: Sequence[str] = ()

    @property
    def verdict(self) -> Verdict:
        fails = any(each.status in ("broken", "fail") for each in self.differences)
        return "fail" if fails else "incomplete" if self.reasons else "pass"

    def warnings(self, cells_failed: bool) -> list[str]:
        """Without those that have become causes."""
        statuses = ["accepted"] if cells_failed else _NOTES
        excused = (each for each in self.differences if each.status in statuses)
        return _first([f"{_NOTES[each.status]}: {each.sentence}" for each in excused])

    def causes(self, cells_failed: bool) -> list[str]:
        """A change that the cells were left to judge is the likely cause if they fail."""
        statuses = ("broken", "fail", "undecided", *(("shown", "waived") if cells_failed else ()))
        return _first([e.sentence for s in statuses for e in self.differences if e.status == s])


def compared(
    new: RecordSet, gate: Gate, change: Change | None, cells: Sequence[CellOutcome]
) -> Declared:
    try:
        return _compared(new, gate, change, cells)
    except GlotgateError as damaged:
        return Declared(reasons=[str(damaged)])


def _compared(
    new: RecordSet, gate: Gate, change: Change | None, cells: Sequence[CellOutcome]
) -> Declared:
    old, policy = gate.golden, gate.policy
    if not (new.model and (old.model or gate.recording)):
        return Declared()
    same_weights = old.model is not None and (
        has_same_weights(old.model.identity, new.model.identity)
        or has_same_tensors(old.declaration, new.declaration)
    )
    # Any model may be tried against the sample's golden, which it is no conversion of.
    is_stranger = is_the_samples(old) and not same_weights
    strict = same_weights or (bool(change and change.kind == "conversion") and not is_stranger)
    found = []
    if new.declaration:
        for each in differences(old.declaration, new.declaration, languages_of(new.cells.values())):
            exercised = is_stranger or any(_exercises(cell, each, gate) for cell in cells)
            fails = strict or (each.exercised_by == "lost_tools" and _calls_tools(old))
            status: DifferenceStatus = "fail" if fails else "shown" if exercised else "undecided"
            found.append(judged(each, new.declaration, policy, status, gate.recording))
    if gate.recording or old.model is None:
        return Declared(found)
    reasons = list(remedies(found))
    if old.declaration and new.declaration:
        parts = not_compared(old.declaration, new.declaration)
        return Declared(found, reasons, [f"its declared {some(parts, 4)}"] if parts else [])
    lacking = "this run's results do" if old.declaration else "the golden does"
    if not is_stranger and (parts := _changed_hashes(old.model.identity, new.model.identity)):
        remedy = "Run the model again" if old.declaration else "Record the golden again"
        reasons.append(
            f"The model differs from the golden's in its {some(parts, 5)}, and {lacking} not hold "
            f"enough to say how. {remedy}{'' if old.declaration else ' from the approved model'}."
        )
    declares = old.declaration or new.declaration or "tokenizer" in new.model.identity
    untested = [f"what the model declares, which {lacking} not hold"] if declares else []
    return Declared(found, reasons, untested)


def judged(
    difference: Difference,
    new: Declaration,
    policy: Policy,
    status: DifferenceStatus,
    recording: bool = False,
) -> DeclaredDifference:
    """`status` holds unless the difference breaks the model, or has been accepted."""
    # A sentence names only the first place at which two templates or vocabularies differ.
    key = fingerprint(difference.sentence, new.chats, new.vocabulary)
    if recording:
        status = "accepted"
    elif difference.breaks:
        status = "broken"
    elif any(key in waiver.differences for waiver in policy.waivers):
        status = "waived"
    return DeclaredDifference(difference.id, difference.sentence, key, status)


def remedies(found: Sequence[DeclaredDifference]) -> Iterator[str]:
    statuses = {each.status for each in found}
    if "broken" in statuses:
        yield "What the model declares is broken, whatever it scores. Mend its files."
    elif "fail" in statuses:
        yield (
            "The model declares itself otherwise than the approved one, with the same weights or "
            f"in a conversion. {ACCEPT}"
        )
    elif "undecided" in statuses:
        ids = list(dict.fromkeys(each.id for each in found if each.status == "undecided"))
        yield f"No cell of this run could show harm from the change in {some(ids)}. {ACCEPT}"


def has_same_tensors(old: Declaration | None, new: Declaration | None) -> bool:
    return bool(old and new and old.tensors and old.tensors == new.tensors)


def is_the_samples(golden: RecordSet) -> bool:
    return bool(
        golden.folder and golden.folder.resolve() == (bundled("golden") / "sample").resolve()
    )


def languages_of(cells: Iterable[Header | Variant]) -> set[str]:
    codes = ((each.language, each.source_language, each.output_language) for each in cells)
    return {code for own in codes for code in own if code}


def _exercises(cell: CellOutcome, difference: Difference, gate: Gate) -> bool:
    header = gate.golden.cells.get(cell.id)
    if header is None or gate.policy.for_cell(header).advisory:
        return False
    able = {check.metric for check in cell.checks if check.status != "underpowered"}
    match difference.exercised_by:
        case "any":
            return bool(able)
        case "chat":
            # An assistant's prompts go through the template, but are not decoded as it ships.
            is_prompted = difference.id == "template" and SOUND_REPLIES in cell.old_metrics
            return bool(able) and ("ends_turn" in cell.old_metrics or is_prompted)
        case "tools":
            return CALL_MATCH in able
        case "likelihood":
            language = header.output_language or header.language
            return difference.language in (None, language) and bool(able & {*LIKELIHOOD_METRICS})
        case "long":
            return "code_recall" in able and _reach(header, gate.golden) > difference.beyond
    return False


def _calls_tools(golden: RecordSet) -> bool:
    return any(CALL_MATCH in cell.signatures for cell in golden.cells.values())


def _reach(cell: Header, golden: RecordSet) -> int:
    """A long text has the tokens that were asked for, within the approved model's window."""
    tokens = int(cell.settings.get("options", {}).get("tokens", 0))
    window = golden.declaration and golden.declaration.config.get("max_position_embeddings")
    return min(tokens, window) if isinstance(window, int) else tokens


def _changed_hashes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [
        name for key, name in _HASHED.items() if key in old and old[key] != new.get(key, old[key])
    ]


def _first(sentences: list[str]) -> list[str]:
    more = len(sentences) - MOST_CAUSES
    return [*sentences[:MOST_CAUSES], f"results.json has {more:,} more."] if more > 0 else sentences
