"""New refusals and lost ones, each counted by itself. In a rate they offset each other.

A model that refuses at random would turn as many prompts, so this fails none. It leaves the cell
incomplete, and adds no false alarm.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.metrics.symptom_names import LOST_REFUSAL, REFUSED
from glotgate.stats.effects import number_clusters
from glotgate.verdict.findings import Finding
from glotgate.verdict.symptom_checks import FEWEST_UNDECIDED, counts_of_symptom

# The share of the prompts of either kind on which a sound model may change its mind.
_SOUND_SHARE = 0.1


def turnover_gaps(pairing: Pairing, findings: Sequence[Finding]) -> Iterator[str]:
    """For each direction that has passed as a rate. A prompt goes by most of its samples."""
    from scipy.special import bdtrc

    # Not by cluster, within which opposite turns would offset each other too.
    names = [item["cluster"] + item["data"] + item["prompt"] for item in pairing.old]
    prompts = number_clusters(names, {})
    samples = np.bincount(prompts)
    was, now = (
        np.bincount(prompts, weights=counts_of_symptom(REFUSED, side)[:, 0])
        for side in (pairing.old, pairing.new)
    )
    directions = {
        REFUSED: ("declines", "answered", samples - was, now - was),
        LOST_REFUSAL: ("answers", "declined", was, was - now),
    }
    for _, symptom, figures, found, _ in findings:
        if symptom not in directions or found != "pass":
            continue
        does, did, *counts = directions[symptom]
        could, turned = (int((2 * each > samples).sum()) for each in counts)
        is_many = turned >= FEWEST_UNDECIDED and 100 * turned / len(samples) > (figures.bound or 0)
        if is_many and bdtrc(turned - 1, could, _SOUND_SHARE) <= (figures.alpha or 0):
            yield (
                f"The model {does} {turned} of the {could} prompts that the golden {did}, which "
                "changes the other way do not make up for. If that is meant, record this model "
                "as the golden. If its replies are sampled, give the suite more `samples`."
            )
