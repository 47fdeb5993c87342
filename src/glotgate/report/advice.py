"""What to do next. Finding the cause comes first, and accepting the change comes last."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glotgate.report import phrasing
from glotgate.verdict.outcomes import CellOutcome, Check, RunOutcome

_BROKEN = ("empty", "looping", "copied", "wrong_script", "cut_off")
# A cell that has lost this share of its score is taken to be broken, not merely worse.
_COLLAPSE = 0.5
_SUSPECTS = {
    "tokenizer": "The tokenizer differs from the golden's. Check that it was saved with the model.",
    "template": "The chat template differs from the golden's. Check that this was meant.",
    "bos": "The model opens its prompts with another token than the golden's. Check its tokenizer.",
    "dtype": "The dtype differs from the golden's. Run with its --dtype to rule that out.",
    "backend": "The back end differs from the golden's. Run the same weights on the golden's, to "
    "tell a fault of the conversion or the server from one of the model.",
}


class Commands(NamedTuple):
    """For this run, as its user would type them. `accept` lacks what to accept, and why."""

    record: str
    accept: str


class Step(NamedTuple):
    text: str
    command: str | None = None


def next_steps(outcome: RunOutcome, commands: Commands | None) -> list[Step]:
    """`commands` is None for a run that Python made."""
    blocking = phrasing.blocking(phrasing.all_checks(outcome))
    failed = [check for check in blocking if check.verdict == "fail"]
    worse = [check for check in failed if check.kind != "floor"]
    steps = list(_causes(outcome, worse)) if worse else []
    if len(worse) < len(failed):
        steps.append(
            Step("Mend the model, or change the limit in glotgate.toml. It holds in recording too.")
        )
    if len(failed) < len(blocking):
        steps.append(Step("Give the cells that could not be decided more items."))
    if any(cell.mismatches for cell in outcome.cells) and not outcome.recording:
        steps.append(
            Step(
                "Run with the data and settings that the golden was recorded with or, if they are "
                "meant to differ, record the golden again from the approved model."
            )
        )
    record = commands.record if commands else None
    how = ":" if commands else ", with `record` on its evaluation."
    if worse and len(worse) == len(failed):
        steps += _waiving(outcome, worse, commands.accept) if commands else ()
        steps.append(Step(f"Only if the change is meant, accept it as the golden{how}", record))
    elif not failed and not outcome.recording and any(map(_lacks_golden, outcome.cells)):
        steps.append(Step(f"If this is the approved model, record its golden{how}", record))
    return steps


def _causes(outcome: RunOutcome, worse: Sequence[Check]) -> Iterator[Step]:
    symptoms = {check.metric for check in worse if check.kind == "health"}
    if broken := [name.replace("_", " ") for name in _BROKEN if name in symptoms] or (
        ["most of the score is lost"] if any(map(_collapsed, worse)) else []
    ):
        yield Step(
            f"The model looks broken, not merely worse ({', '.join(broken)}). Check that its "
            "weights are whole and not quantised too far, and that it has the right tokenizer and "
            "chat template. `glotgate show CELL --model PATH` prints what it is sent."
        )
    elif "wrong_language" in symptoms:
        yield Step(
            "Outputs have drifted into another language. Check that language's share of the "
            "training data, and the system prompt."
        )
    elif outcome.change == "conversion":
        yield Step("Convert again with more bits, or calibrate on text in the languages that fell.")
    for key in dict.fromkeys(line.partition(":")[0] for line in phrasing.differences(outcome)):
        if key in _SUSPECTS:
            yield Step(_SUSPECTS[key])
    yield Step("Read the items that lost most, in report.html in the results folder.")


def _waiving(outcome: RunOutcome, worse: Sequence[Check], accept: str) -> Iterator[Step]:
    """Offered where the damage is confined to one language, and the model is not broken."""
    languages = {cell.language for cell in outcome.cells if cell.verdict == "fail"}
    languages |= {check.subject for check in worse if check.kind == "language"}
    known = outcome.model and "weights" in outcome.model.identity
    if known and len(languages) == 1 and not any(map(_collapsed, worse)):
        command = f"{accept} --lang {shlex.quote(min(languages))} --reason WHY"
        yield Step("To release this one model with this drop, waive it:", command)


def _collapsed(check: Check) -> bool:
    lost = -phrasing.gain(check) / max(check.old or 0.0, check.new, 1e-9)
    return check.kind in ("cell", "likelihood", "max_drop") and lost >= _COLLAPSE


def _lacks_golden(cell: CellOutcome) -> bool:
    return cell.verdict == "incomplete" and bool(cell.metrics) and cell.compared < cell.n
