"""Darija summaries against MArSum's own, by a judge (Shang et al., 2024; arXiv 2409.17912).

Source and prompt: those of `darija_summarization`. The summary is sampled.
Opponent: the reference summary.
Metrics: see `judged.py`.

Departures: the judge's prompt is this project's, on the paper's criteria. The paper's judge is
Claude 3.5 Sonnet, and its figure is `win_rate_consistent`. It gives no temperature; 1 is used.
"""

from glotgate.benchmarks.darija import END_OF_TURN
from glotgate.benchmarks.darija_summarization import Marsum
from glotgate.tasks.base import Settings
from glotgate.tasks.judged import JUDGE_OPTIONS, JudgedBenchmark

JUDGE_PROMPT = """\
Below are a passage in Moroccan Darija and two summaries of it. Decide which summary is better.

- Language: it must be clear, natural Darija. One in Standard Arabic or any other language loses.
- Brevity: it gives the main point in few words.
- Faithfulness: it says nothing that the passage does not.

<passage>
{source}
</passage>

<summary A>
{first}
</summary A>

<summary B>
{second}
</summary B>
"""


class DarijaSummaryJudged(Marsum, JudgedBenchmark):
    id = "darija_summary_judged"
    judge_prompt = JUDGE_PROMPT
    defaults = Settings(
        stop=END_OF_TURN, max_new_tokens=128, temperature=1.0, options=JUDGE_OPTIONS
    )


BENCHMARKS = (DarijaSummaryJudged(),)
