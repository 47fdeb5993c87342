"""Darija summaries against MArSum's own, by a judge (Shang et al., 2024; arXiv 2409.17912).

Source and prompt: those of `darija_summarization`. The summary is sampled.
Opponent: the reference summary.
Metrics: see `judged.py`.

Departures: the judge's prompt is this project's, on the paper's criteria. The paper's judge is
Claude 3.5 Sonnet, and its figure is `win_rate_consistent`. It gives no temperature; 1 is used.
"""

from glotgate.benchmarks.darija import DARIJA, DARIJA_BENCH, END_OF_TURN
from glotgate.benchmarks.darija_summarization import articles
from glotgate.data.sources import DataFiles
from glotgate.tasks.base import Cell, Item, Settings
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


class DarijaSummaryJudged(JudgedBenchmark):
    id = "darija_summary_judged"
    dataset = DARIJA_BENCH
    corpus = "marsum"
    judge_prompt = JUDGE_PROMPT
    defaults = Settings(
        stop=END_OF_TURN, max_new_tokens=128, temperature=1.0, options=JUDGE_OPTIONS
    )
    languages = (DARIJA,)

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return articles(files)


BENCHMARKS = (DarijaSummaryJudged(),)
