"""WMT24++ (Deutsch et al., 2025; arXiv 2502.12404): English into 55 languages and dialects.

Source: `google/wmt24pp`, `en-<locale>.jsonl`: 998 paragraphs of news, literature, speech and social
media. Those marked `is_bad_source` are left out, as the makers advise, and the reference is the
post-edit. Apache-2.0. `wmt24pp_locales.tsv` has the makers' names of languages and regions.
Prompt: the paper's, as other projects quote it. Metrics: chrF, also by domain; BLEU.

Departures: the paper ranks systems by learned metrics. Generation stops at a line break. The paper
has no shots and there is no split for them, so here they are test rows of other documents.
"""

from functools import cache
from pathlib import Path

from glotgate.benchmarks.flores200 import direction
from glotgate.data.languages import ENGLISH
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.data.typed_rows import within_stops
from glotgate.hashing import fingerprint
from glotgate.tasks.base import Cell, Item, Settings, Variant
from glotgate.tasks.text import TextBenchmark

FIELDS = ("segment_id", "document_id", "domain", "is_bad_source", "source", "target")


def prompt(text: str, locale: str, language: str, region: str) -> str:
    return (
        f"You are a professional English to {language} translator, tasked with providing "
        f"translations suitable for use in {region} ({locale}). Your goal is to accurately convey "
        f"the meaning and nuances of the original English text while adhering to {language} "
        "grammar, vocabulary, and cultural sensitivities.\n"
        f"Please translate the following English text into {language} ({locale}):\n\n{text}\n\n"
        f"Produce only the {language} translation, without any additional explanations or "
        "commentary:"
    )


@cache
def locales() -> dict[Variant, DataRow]:
    """A language that has two regions has the region in its name: `eng_Latn-swh_Latn_KE`."""
    rows = read_rows(Path(__file__).with_name("wmt24pp_locales.tsv"))
    return {direction(ENGLISH, row.text("target")): row for row in rows}


class Wmt24pp(TextBenchmark):
    id = "wmt24pp"
    dataset = Dataset("wmt24pp", "google/wmt24pp", "Apache-2.0", "Deutsch et al., 2025")
    defaults = Settings(stop=("\n",), max_new_tokens=1024)
    metrics = ("chrf", "bleu")
    skip_leading_space = True

    def variants(self) -> list[Variant]:
        return list(locales())

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        locale = locales()[cell.variant]
        rows = read_rows(files.path(self.dataset, f"en-{locale.text('locale')}.jsonl"), FIELDS)
        return files.odd_rows.skipping(
            list(filter(_is_scored, rows)), lambda row: _item(row, locale, cell)
        )

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self.items(files, cell)


def _is_scored(row: DataRow) -> bool:
    return not row.get("is_bad_source") and row.get("domain") != "canary"


def _item(row: DataRow, locale: DataRow, cell: Cell) -> Item:
    text = row.text("source").strip()
    return Item(
        id=str(row.integer("segment_id")),
        # A document's name may hold its words.
        cluster=fingerprint(row.text("document_id"), length=10),
        prompt=prompt(text, *map(locale.text, ("locale", "language", "region"))),
        references=(within_stops(row.text("target"), cell.settings.stop),),
        source=text,
        group=row.text("domain"),
    )


BENCHMARKS = (Wmt24pp(),)
