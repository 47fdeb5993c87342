"""Prompts and fluent replies, from the package's model-written sentences."""

from glotgate.benchmarks.preflight_sources import built_in_texts
from glotgate.report import causes

PROMPTS = 'kind = "prompts"'
SWAHILI, FRENCH, ENGLISH, ARABIC = (
    built_in_texts()[code].sentences.strip().split("\n")
    for code in ("swh_Latn", "fra_Latn", "eng_Latn", "arb_Arab")
)
ROWS = [{"input": text} for text in SWAHILI]


def number_of(prompt):
    return next(each.index(prompt) for each in (SWAHILI, FRENCH, ENGLISH) if prompt in each)


def replying(sentences, shift=5):
    """Two sentences, which are another two for each prompt and each `shift`."""
    return lambda prompt: " ".join(sentences[(number_of(prompt) + shift * n) % 24] for n in (1, 2))


def partly(share, reply, otherwise):
    """`reply` to the prompts with the numbers in `share`."""
    return lambda prompt: (reply if number_of(prompt) in share else otherwise)(prompt)


SOUND, REWORDED = replying(SWAHILI), replying(SWAHILI, 7)


def blocking(outcome):
    return {check.metric for cell in outcome.cells for check in cell.checks if check.blocks}


def said(outcome):
    return " ".join(causes.of(outcome))
