"""What Atlas-Chat's benchmarks share (Shang et al., 2024; arXiv 2409.17912)."""

from collections.abc import Callable
from typing import NamedTuple

from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks.base import Item
from glotgate.tasks.item_ids import text_id

DARIJA = "ary_Arab"
CREDIT = "Shang et al., 2024"
# lm-evaluation-harness's stop strings for DarijaBench. A line break does not end an answer.
END_OF_TURN = ("<end_of_turn>", "<eos>", "</s>", "<|end_of_text|>", "<|eot_id|>", "<|endoftext|>")
MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"

DARIJA_BENCH = Dataset(
    "darija_bench",
    "MBZUAI-Paris/DarijaBench",
    "ODC-BY; its corpora keep their own, some non-commercial",
    CREDIT,
)


class Exchange(NamedTuple):
    """A row of DarijaBench: a finished prompt, and the right reply."""

    row: DataRow
    prompt: str
    reference: str

    @property
    def source(self) -> str:
        """The prompt without the instruction on its first line."""
        return self.prompt.partition("\n")[2].strip() or self.prompt

    def item(self, cluster_text: str) -> Item:
        cluster = text_id(cluster_text)
        return Item(str(self.row.line), cluster, self.prompt, (self.reference,), self.source)


def read_split(files: DataFiles, dataset: Dataset, split: str, *fields: str) -> list[DataRow]:
    return read_rows(files.path(dataset, f"{split}-00000-of-00001.parquet"), fields)


def corpus_items(
    files: DataFiles, corpus: str, read: Callable[[Exchange], Item], direction: str | None = None
) -> list[Item]:
    """From the rows of one of DarijaBench's corpora, each of which is a split."""
    fields = ("messages", "direction") if direction else ("messages",)
    rows = read_split(files, DARIJA_BENCH, f"data/{corpus}", *fields)
    # A row that names no direction may be this one's, so it is counted as left out.
    rows = [row for row in rows if not direction or row.get("direction") in (direction, None, "")]
    return files.odd_rows.skipping(rows, lambda row: read(_exchange(row, direction)))


def rewritten(exchange: Exchange, old: str, new: str) -> Exchange:
    """A prompt that lacks `old` would pose another task, under the same name."""
    if old not in exchange.prompt:
        raise exchange.row.error("messages", f"the prompt lacks DarijaBench's wording {old!r}")
    return exchange._replace(prompt=exchange.prompt.replace(old, new))


def _exchange(row: DataRow, direction: str | None) -> Exchange:
    if direction and not row.get("direction"):
        raise row.error("direction", "is empty")
    messages = row.rows("messages")
    if len(messages) < 2:
        raise row.error("messages", "should hold a prompt and then its reference")
    return Exchange(row, messages[0].text("content"), messages[1].optional_text("content"))
