"""The first screen: what each language lost and how sure that is, in plain words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glotgate.data.languages import ENGLISH
from glotgate.errors import some
from glotgate.grouping import grouped
from glotgate.metrics.divergence import KL
from glotgate.report import formats, queries
from glotgate.report.tables import Table
from glotgate.verdict.coverage import sharpest, speaking_for
from glotgate.verdict.outcomes import CellOutcome, Check, RunOutcome

MEANING = (
    "The loss is how much worse the model predicts text than the approved one, in percent of the "
    "bits that the approved one needs. The true loss lies in its range, with 95% confidence. "
    "A changed answer need not be a worse one."
)


class _Published(NamedTuple):
    kl: float | None
    # The rise in bits, in percent, worked out from the published perplexities.
    rise: float
    source: str = "llama.cpp"


# For Llama-3-8B on English text, from the READMEs of llama-perplexity and QServe. Only the IQ
# types had an importance matrix.
_PUBLISHED = {
    "Q8_0": _Published(0.0014, 0.023),
    "Q6_K": _Published(0.0055, 0.19),
    "Q5_K_M": _Published(0.011, 0.5),
    "Q5_K_S": _Published(0.017, 0.91),
    "Q5_1": _Published(0.018, 0.92),
    "Q5_0": _Published(0.022, 1.1),
    "Q4_K_M": _Published(0.031, 1.5),
    "IQ4_NL": _Published(0.036, 1.9),
    "IQ4_XS": _Published(0.036, 2.0),
    "Q4_K_S": _Published(0.043, 2.3),
    "Q4_1": _Published(0.072, 3.8),
    "Q4_0": _Published(0.072, 4.0),
    "Q3_K_L": _Published(0.087, 4.7),
    "Q3_K_M": _Published(0.1, 5.5),
    "IQ3_M": _Published(0.1, 5.6),
    "Q3_K_S": _Published(0.23, 13.0),
    "Q2_K": _Published(0.45, 24.0),
    "AWQ": _Published(None, 3.6, "QServe, at 4 bits,"),
    "GPTQ": _Published(None, 3.6, "QServe, at 4 bits,"),
}
# In percent. Beyond this, no format that people ship explains a loss.
_MOST_WORTH_ACCEPTING = 25.0


@dataclass(frozen=True)
class LanguageLoss:
    """By a language's sharpest check of likelihood. Its figures are in percent."""

    language: str
    check: Check
    cell: CellOutcome
    # All of the language's.
    cells: Sequence[CellOutcome]

    @property
    def name(self) -> str:
        return formats.language_name(self.language)

    @property
    def percent(self) -> float:
        return self._in_percent(self.check.drop)

    @property
    def low(self) -> float:
        return self._in_percent((self.check.interval or (0.0, 0.0))[0])

    @property
    def high(self) -> float:
        return self._in_percent((self.check.interval or (0.0, 0.0))[1])

    @property
    def margin(self) -> float | None:
        return None if self.check.bound is None else self._in_percent(self.check.bound)

    @property
    def figure(self) -> str:
        return formats.percent(self.percent)

    @property
    def range(self) -> str:
        return f"{formats.percent(self.low)} to {formats.percent(self.high)}"

    @property
    def allowed(self) -> str:
        return "" if self.margin is None else f"{self.margin:.3g}%"

    @property
    def finding(self) -> str:
        check = self.check
        if check.bound is None:
            return "only shown"
        if check.verdict != "pass":
            found = "loses too much" if check.verdict == "fail" else "undecided"
            return found if check.blocks else f"{found} ({check.status})"
        return "within the margin" if check.is_proved_within_margin else "too much not ruled out"

    @property
    def standing(self) -> str:
        """With the language's other checks, since a small loss must not read as its approval."""
        others = (check for cell in self.cells for check in cell.checks if check is not self.check)
        if self.check.blocks or all(cell.verdict == "pass" for cell in self.cells):
            return self.finding
        failed = any(check.status == "fail" for check in others)
        return f"{self.finding}, but another check {'failed' if failed else 'is incomplete'}"

    @property
    def in_units(self) -> dict[str, float]:
        """What a loss of 1% comes to, in each absolute unit."""
        units = {"bits per byte": self.cell.old_metrics.get("bits_per_byte", self.check.old or 0.0)}
        if self.check.metric == KL:
            units["nats a token"] = self.check.base or 0.0
        return {unit: whole / 100 for unit, whole in units.items()}

    def absolute(self, unit: str) -> str:
        return formats.small(self.percent * self.in_units[unit]) if unit in self.in_units else ""

    @property
    def evidence(self) -> str:
        texts = formats.count(self.cell.compared, "text")
        return f"{self.cell.tokens:,} tokens in {texts}" if self.cell.tokens else texts

    @property
    def changed(self) -> str:
        return changed_answers(self.cells)

    def _in_percent(self, value: float) -> float:
        return 100 * value / (self.check.base or self.check.old or math.inf)


def changed_answers(cells: Sequence[CellOutcome]) -> str:
    compared = sum(cell.compared for cell in cells if cell.agreed is not None)
    changed = compared - sum(cell.agreed or 0 for cell in cells)
    return f"{changed / compared:.0%} of {compared:,}" if compared else ""


def by_language(outcome: RunOutcome) -> dict[str, LanguageLoss]:
    """The worst first. A language whose likelihood was not compared is left out."""
    losses = []
    checks = {
        cell.id: check
        for cell in outcome.cells
        if (check := queries.likelihood_check(cell)) and check.interval
    }
    checked = [cell for cell in outcome.cells if cell.id in checks]
    for code, own in _cells_by_language(outcome).items():
        found = [(checks[cell.id], cell) for cell in speaking_for(code, checked)]
        # After training, what blocks matters more than a divergence that is only shown.
        found = [pair for pair in found if pair[0].bound is not None] or found
        if found:
            best = sharpest([check for check, _ in found])
            losses += [LanguageLoss(code, *pair, own) for pair in found if pair[0] is best]
    losses.sort(key=lambda loss: (not loss.check.blocks, -loss.percent))
    return {loss.language: loss for loss in losses}


def unmeasured(outcome: RunOutcome) -> dict[str, str]:
    """For each language that has no loss to show, the share of its answers that changed."""
    measured = by_language(outcome)
    compared = _cells_by_language(outcome).items()
    return {code: changed_answers(own) for code, own in compared if code not in measured}


def _cells_by_language(outcome: RunOutcome) -> dict[str, list[CellOutcome]]:
    cells = grouped(() if outcome.recording else outcome.cells, lambda cell: cell.language)
    return {code: own for code, own in cells.items() if any(cell.compared for cell in own)}


def table(outcome: RunOutcome) -> Table:
    header = ["language", "loss", "95% range", "allowed", "KL, nats a token", "bits per byte lost"]
    rows = [
        [
            *(each.name, each.figure, each.range, each.allowed),
            *(each.absolute("nats a token"), each.absolute("bits per byte")),
            *(each.evidence, each.changed, each.standing),
        ]
        for each in by_language(outcome).values()
    ]
    return Table([*header, "evidence", "answers changed", "finding"], rows)


def notes(outcome: RunOutcome) -> list[str]:
    """What the figures do not say by themselves."""
    losses = by_language(outcome)
    said = []
    if outcome.max_loss:
        said.append(f"A loss of up to {outcome.max_loss:g}% is allowed by `--max-loss`.")
    return [*said, *_beyond_english(losses), *_beside_published(outcome, losses)]


def loss_to_accept(outcome: RunOutcome) -> float | None:
    """The least `--max-loss` that covers every interval, where nothing else has failed."""
    checks = queries.all_checks(outcome)
    of_bits = [check for check in checks if queries.share_base(check) and check.interval]
    if outcome.change != "conversion" or outcome.causes or outcome.verdict == "pass":
        return None
    if any(check.status == "fail" and check not in of_bits for check in checks):
        return None
    losses = by_language(outcome).values()
    if not any(check.blocks for check in of_bits) and all(
        each.check.is_proved_within_margin for each in losses
    ):
        return None
    # Any other check passes unless its own estimate is beyond the margin.
    rises = (100 * check.drop / (queries.share_base(check) or math.inf) for check in of_bits)
    needed = math.ceil(2 * max([*rises, *(each.high for each in losses)])) / 2
    return needed if needed <= _MOST_WORTH_ACCEPTING else None


def _beyond_english(losses: dict[str, LanguageLoss]) -> Iterator[str]:
    """A percentage flatters a language that the model knows badly, so absolute losses decide."""
    english = losses.get(ENGLISH)
    if english is None or english.percent <= 0:
        return
    named = []
    for each in losses.values():
        for unit in (unit for unit in each.in_units if unit in english.in_units):
            is_clear = each.low * each.in_units[unit] > english.high * english.in_units[unit]
            if is_clear and each.check.metric == english.check.metric:
                named.append(
                    f"{each.name} ({each.absolute(unit)} {unit}, against {english.absolute(unit)})"
                )
                break
    if named:
        yield f"These lose clearly more than English: {some(named, 8)}."


def _beside_published(outcome: RunOutcome, losses: dict[str, LanguageLoss]) -> Iterator[str]:
    was, name = (
        model.identity.get("quantization", "").partition(",")[0].upper() if model else ""
        for model in (outcome.golden_model, outcome.model)
    )
    if outcome.change != "conversion" or not losses:
        return
    if name not in _PUBLISHED or name == was:
        if (loss_to_accept(outcome) or 0.0) > 1:
            yield "For scale, sound 4-bit files of Llama-3-8B lose 1.5 to 4% in English."
        return
    published, own = _PUBLISHED[name], losses.get(ENGLISH) or next(iter(losses.values()))
    figure, times = f"{published.rise:g}% more bits", own.percent / published.rise
    found = f"loses {own.figure}"
    if published.kl and own.check.metric == KL:
        figure, times = f"a KL of {published.kl:g} and {figure}", own.check.new / published.kl
        found = f"has a KL of {formats.small(own.check.new)}"
    standing = "which is about the same" if times > 0.67 else "which is less"
    if times >= 1.5:
        standing = f"{times:,.1f} times as much. Smaller models commonly lose more"
    yield (
        f"For {name}, {published.source} publishes {figure}, on Llama-3-8B in English. "
        f"This model {found} in {own.name}, {standing}."
    )
