"""What to do next. Finding the cause comes first, and accepting the change comes last."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glotgate.metrics.symptom_names import DEFECTS
from glotgate.report import loss, queries
from glotgate.verdict.cell import RECORD_AGAIN
from glotgate.verdict.outcomes import Check, RunOutcome

MATCH_OR_RECORD = (
    "Run with the data and settings that the golden was recorded with or, if they are meant to "
    "differ, record the golden again from the approved model."
)
_BROKEN = (
    "The model looks broken, not merely worse. Check that its weights are whole and not quantised "
    "too far, and that it has the right tokenizer and chat template. "
    "`glotgate show CELL --model PATH` prints what it is sent."
)
_REPAIR = (
    "Convert again with more bits, or calibrate on text in the languages that fell. `glotgate "
    "explain --model NEW --baseline OLD --recipe FILE` finds the tensors that need the bits."
)
_MEND = "Mend the model, or change the limit in glotgate.toml. It holds in recording too."
_MORE_ITEMS = "Give the cells that could not be decided more items."
_MORE_TEXT = "For more text, give `divergence` a larger `options.texts` in the suite."
# Where to look, by the symptoms and metrics that point there.
_LEADS = {
    ("ends_turn", "runs_on", "control_tokens"): "Check the model's end tokens and its chat "
    "template, and that its tokenizer still marks its control tokens as special.",
    ("broken_characters",): "Check the tokenizer's decoder and, for a server, that it holds back "
    "the bytes of a character until it is whole.",
    ("empty", "looping", "copied", "wrong_script", "cut_off", "same_answer"): _BROKEN,
    ("wrong_language", "stray_script"): "Outputs have drifted into another language. Check the "
    "system prompt, and that language's share of the training or calibration data.",
    ("refused", "lost_refusal"): "The model declines other requests than it did. Read them in the "
    "report, and check the refusals in the training data.",
    ("missed_call", "invalid_call"): "Check how the chat template prints tools and, for a server, "
    "that it parses this model's calls.",
    ("code_recall",): "Long inputs have suffered. Check the window, any sliding window and the "
    "rotary settings, and how far the weights and the key-value cache are quantised.",
}
# A cell that has lost this share of its score is taken to be broken, not merely worse.
_COLLAPSE = 0.5
_SUSPECTS = {
    "dtype": "The dtype differs from the golden's. Run with its --dtype to rule that out.",
    "backend": "The back end differs from the golden's. Run the same weights on the golden's, to "
    "tell a fault of the conversion or the server from one of the model.",
}


class Commands(NamedTuple):
    """For this run, as its user would type them. `accept` lacks what to accept, and why."""

    # None against a --baseline, where there is no golden to replace.
    record: str | None
    accept: str


class Step(NamedTuple):
    text: str
    command: str | None = None


def next_steps(outcome: RunOutcome, commands: Commands | None) -> list[Step]:
    """Without `commands`, as for a run that Python made, the steps name none."""
    steps = remedies(outcome)
    failed = [check for check in queries.all_checks(outcome) if check.status == "fail"]
    # No golden or waiver lifts a floor, or mends a model's files.
    broken = any(each.status == "broken" for each in outcome.differences)
    acceptable = bool(failed) and not broken and all(check.kind != "floor" for check in failed)
    if acceptable and commands:
        steps += _waiving(outcome, failed, commands.accept)
    if commands and not commands.record:
        return steps
    record, how = (commands.record, ":") if commands else (None, ".")
    if acceptable:
        steps.append(Step(f"Only if the change is meant, accept it as the golden{how}", record))
    elif _needs_golden(outcome):
        steps.append(Step(f"If this is the approved model, record its golden{how}", record))
    return steps


def remedies(outcome: RunOutcome) -> list[Step]:
    """The steps that accept nothing."""
    blocking = queries.blocking(queries.all_checks(outcome))
    failed = [check for check in blocking if check.verdict == "fail"]
    worse = [check for check in failed if check.kind != "floor"]
    steps = list(_leads(outcome, worse)) if worse else []
    if len(worse) < len(failed):
        steps.append(Step(_MEND))
    whole = {cell.id for cell in outcome.cells if cell.n == cell.total_items}
    more = (
        _MORE_TEXT if check.base and check.subject in whole else _MORE_ITEMS
        for check in blocking
        if check.verdict != "fail"
    )
    steps += map(Step, dict.fromkeys(more))
    if accepted := loss.loss_to_accept(outcome):
        steps.append(
            Step(
                f"If this loss is a fair price, accept it with `--max-loss {accepted:g}`. "
                "Scores, symptoms and preflight still block."
            )
        )
    if any(cell.mismatches for cell in outcome.cells) and not outcome.recording:
        steps.append(Step(MATCH_OR_RECORD))
    return steps


def _leads(outcome: RunOutcome, worse: Sequence[Check]) -> Iterator[Step]:
    failed = {check.metric for check in worse}
    leads = [lead for names, lead in _LEADS.items() if failed.intersection(names)]
    if not leads and any(map(_collapsed, worse)):
        leads = [_BROKEN]
    elif not leads and outcome.change == "conversion" and not outcome.causes:
        leads = [_REPAIR]
    # Garbage shows many symptoms by chance.
    yield from map(Step, leads[: leads.index(_BROKEN) + 1] if _BROKEN in leads else leads)
    for key in dict.fromkeys(line.partition(":")[0] for line in queries.differences(outcome)):
        if key in _SUSPECTS:
            yield Step(_SUSPECTS[key])


def _waiving(outcome: RunOutcome, worse: Sequence[Check], accept: str) -> Iterator[Step]:
    """Offered where the damage is confined to one language, and the model is not broken."""
    languages = {cell.language for cell in outcome.cells if cell.verdict == "fail"}
    languages |= {check.subject for check in worse if check.kind == "language"}
    known = outcome.model and "weights" in outcome.model.identity
    broken = any(check.metric in DEFECTS or _collapsed(check) for check in worse)
    if known and len(languages) == 1 and not broken:
        command = f"{accept} --lang {shlex.quote(min(languages))} --reason WHY"
        yield Step("To release this one model with this drop, waive it:", command)


def _collapsed(check: Check) -> bool:
    whole = check.base + check.drop if check.base else max(check.old or 0.0, check.new, 1e-9)
    return check.kind in ("cell", "likelihood", "max_drop") and check.drop / whole >= _COLLAPSE


def _needs_golden(outcome: RunOutcome) -> bool:
    """And could be recorded as it is."""
    if outcome.verdict == "fail" or outcome.recording or outcome.troubles:
        return False
    return any(
        (cell.metrics and cell.compared < cell.n) or RECORD_AGAIN in " ".join(cell.reasons)
        for cell in queries.troubled(outcome)
    )
