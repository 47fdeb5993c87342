"""The check of a `divergence` cell. A conversion passes only once its loss is proved small."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.golden.samples import sample_of
from glotgate.metrics.divergence import KL, nats_lost
from glotgate.stats.figures import Figures
from glotgate.stats.looks import LOOKS, Estimate
from glotgate.stats.signflip import Floats
from glotgate.tasks.likelihood import BITS_PER_BYTE
from glotgate.verdict.findings import Finding, hard_limit
from glotgate.verdict.outcomes import ChangeKind, Found
from glotgate.verdict.policy import CellRules
from glotgate.verdict.score_checks import allowed_share

# Two builds of one tokenizer may differ on an odd text, which then has no KL.
_FEWEST_ALIKE = 0.9
# Of the approved model's bits. As with any score, no margin tolerates more.
_MOST_LOSS = 0.5
# After training, whose other wording costs bits too. docs/measurements.md has the trials.
_MOST_REWORDING = 1.0
_STRAY_MASS = (
    "The model gives much of its probability to tokens that the approved model does not write. "
    "So its KL is taken from its rise in bits alone, which is less precise."
)


class _Text(NamedTuple):
    """All but `size` and the counts are in nats."""

    approved: float
    rise: float
    # None where the two models split it differently.
    divergence: float | None
    tokens: int
    pieces: int
    size: int


class Measured(NamedTuple):
    # The first is the check of the loss. There are none where it could not be measured.
    findings: Sequence[Finding] = ()
    tokens: int = 0
    warnings: Sequence[str] = ()
    is_far: bool = False


UNSCORED = Measured(
    warnings=[
        "Divergence was not measured. The new run did not score the old model's own text. Run it "
        "with that model as its --baseline, or against that model's golden."
    ]
)
_TOO_LITTLE = "Divergence was not measured. The approved model wrote too little text."


def measure(pairing: Pairing, rules: CellRules, change: ChangeKind, alpha: float) -> Measured:
    if [item["sampled"] for item in pairing.old] != [item["sampled"] for item in pairing.new]:
        return UNSCORED
    texts = [text for text in _texts(pairing) if text.approved > 0]
    if len(texts) < 2:
        return Measured(warnings=[_TOO_LITTLE])
    alike = [text for text in texts if text.divergence is not None]
    has_kl = len(alike) >= _FEWEST_ALIKE * len(texts)
    counted = alike if has_kl else texts
    base = float(_column(counted, "approved").sum() / _column(counted, "tokens").sum())
    share = allowed_share(rules, change) if rules.margin is None else rules.margin / base
    share = min(share, _MOST_LOSS)
    rise = Estimate.of_ratio(_column(texts, "rise"), _column(texts, "approved"))
    if not has_kl:
        finding = _of_bits(texts, rise, share, alpha)
        warnings = [
            f"The two tokenizers split {len(texts) - len(alike)} of {len(texts)} texts "
            "differently, so there is no KL. Bits per byte on those texts stands in for it."
        ]
    else:
        finding, warnings = _of_divergence(alike, rise, base, share, alpha)
    findings = [finding]
    if change == "training":
        shown = replace(finding.figures, p=None, alpha=None, bound=None, detectable=None)
        findings = [finding._replace(figures=shown, found="pass")]
    if rules.max_drop is not None:
        findings.append(hard_limit(finding.metric, finding.figures, rules.max_drop))
    tokens = sum(text.tokens for text in texts)
    return Measured(findings, tokens, warnings, rise.value > _MOST_REWORDING)


def _texts(pairing: Pairing) -> list[_Text]:
    texts = []
    for old, new in zip(map(sample_of, pairing.old), map(sample_of, pairing.new), strict=True):
        was, now = old.likelihood, new.likelihood
        assert was
        assert now
        approved, rise = (math.log(2) * x for x in (sum(was.bits), sum(now.bits) - sum(was.bits)))
        lost = nats_lost(was.bits, now.bits) if was.lengths == now.lengths else None
        texts.append(_Text(approved, rise, lost, old.tokens, len(was.bits), len(old.text.encode())))
    return texts


def _column(texts: Sequence[_Text], name: str) -> Floats:
    return np.array([getattr(text, name) for text in texts], dtype=float)


def _of_bits(texts: Sequence[_Text], rise: Estimate, share: float, alpha: float) -> Finding:
    base = float(_column(texts, "approved").sum() / _column(texts, "size").sum()) / math.log(2)
    figures = _figures(rise, rise.interval, base, share, alpha)
    return _finding(BITS_PER_BYTE, replace(figures, old=base, new=base + figures.new))


def _of_divergence(
    alike: Sequence[_Text], rise: Estimate, base: float, share: float, alpha: float
) -> tuple[Finding, list[str]]:
    """The estimate cannot see a token that was never sampled. The plain rise in bits can."""
    approved = _column(alike, "approved")
    pieces = sum(text.pieces for text in alike)
    usual = Estimate.of_divergence(_column(alike, "divergence"), approved, pieces)
    low, high = usual.interval
    if rise.interval[0] > max(high, share / 2):
        return _finding(KL, _figures(rise, rise.interval, base, share, alpha)), [_STRAY_MASS]
    interval = low, max(high, rise.value) if rise.value > share else high
    return _finding(KL, _figures(usual, interval, base, share, alpha)), []


def _figures(
    estimate: Estimate, interval: tuple[float, float], base: float, share: float, alpha: float
) -> Figures:
    """From shares of `base` to its own units."""
    return Figures(
        old=0.0,
        new=base * estimate.value,
        change=base * estimate.value,
        higher_is_better=False,
        interval=(base * interval[0], base * interval[1]),
        p=estimate.p_beyond(share),
        alpha=alpha / LOOKS,
        bound=base * share,
        # Nothing beyond the margin can pass.
        detectable=base * share,
        base=base,
    )


def _finding(metric: str, figures: Figures) -> Finding:
    found: Found = "pass" if figures.is_proved_within_margin else "unproven"
    return Finding("cell", metric, figures, "fail" if figures.is_proved_worse else found)
