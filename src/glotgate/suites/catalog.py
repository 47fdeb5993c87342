"""The built-in benchmarks. To add one, add its module to `_MODULES`."""

from collections.abc import Mapping

from glotgate.benchmarks import (
    afrimgsm,
    afrimmlu,
    afrixnli,
    amble,
    belebele,
    crosssum_in,
    darija_alpaca_eval,
    darija_hellaswag,
    darija_mmlu,
    darija_sentiment,
    darija_summarization,
    darija_summary_judged,
    darija_translation,
    darija_transliteration,
    fertility,
    flores200,
    flores_in,
    flores_plus,
    global_mmlu,
    global_piqa,
    gsm8k_ntl,
    include,
    mgsm,
    sib200,
    smoldoc,
    smolsent,
    text,
    wmt24pp,
    xorqa_in,
    xquad_in,
)
from glotgate.tasks.base import Benchmark

_MODULES = (
    belebele,
    sib200,
    flores200,
    fertility,
    darija_mmlu,
    darija_hellaswag,
    darija_sentiment,
    darija_translation,
    darija_transliteration,
    darija_summarization,
    darija_summary_judged,
    darija_alpaca_eval,
    gsm8k_ntl,
    mgsm,
    afrimgsm,
    crosssum_in,
    flores_in,
    xquad_in,
    xorqa_in,
    smolsent,
    smoldoc,
    amble,
    text,
    afrimmlu,
    afrixnli,
    global_piqa,
    global_mmlu,
    include,
    wmt24pp,
    flores_plus,
)

BENCHMARKS: Mapping[str, Benchmark] = {
    benchmark.id: benchmark for module in _MODULES for benchmark in module.BENCHMARKS
}
BY_NAME_ONLY = list(BENCHMARKS.values())
