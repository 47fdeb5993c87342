"""How often each symptom fires on real outputs: python -m bench.symptoms DATA

DATA holds `wmt21/txt`, and in `language_confusion` the replies of Marchisio et al. (2024).
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tabulate import tabulate

from bench.synthetic import cell_of, run_of
from bench.wrong_language import wmt_cell
from glotgate.golden.symptoms import SymptomFinder
from glotgate.metrics.symptom_names import DEFECTS
from glotgate.tasks.base import Item, Response, Settings, Variant

CODES = {
    "ar": "arb_Arab",
    "de": "deu_Latn",
    "en": "eng_Latn",
    "es": "spa_Latn",
    "fr": "fra_Latn",
    "id": "ind_Latn",
    "it": "ita_Latn",
    "pt": "por_Latn",
    "vi": "vie_Latn",
    "zh": "zho_Hans",
}
COLUMNS = ["empty", "looping", "copied", "wrong_script", "wrong_language", *DEFECTS]


def midway(text: str, insert: str) -> str:
    words = text.split(" ")
    return " ".join([*words[: len(words) // 2], insert, *words[len(words) // 2 :]])


def invented_turns(text: str) -> str:
    turns = (f"User: What is {at} times {at}?\nAssistant: {at * at}." for at in range(10))
    return "\n".join([text, *turns])


# Each fault: the symptom that must name it, one output in how many has it, and what it does.
FAULTS: dict[str, tuple[str, int, Callable[[str], str]]] = {
    "one U+FFFD": ("broken_characters", 2, lambda text: midway(text, "\ufffd")),
    "a byte token": ("broken_characters", 2, lambda text: midway(text, "<0xE0>")),
    "a word read as Latin-1": (
        "broken_characters",
        2,
        lambda text: midway(text, "नदी".encode().decode("latin-1")),
    ),
    "ends in </s>": ("control_tokens", 1, lambda text: f"{text}</s>"),
    "a Chinese word": ("stray_script", 5, lambda text: midway(text, "政府")),
    "a French line": (
        "stray_script",
        5,
        lambda text: f"{text}\nVoici la phrase que vous avez demandée dans votre message.",
    ),
    "20 more turns": ("runs_on", 1, invented_turns),
}


@dataclass(frozen=True)
class Sample:
    """What one system wrote in one language."""

    system: str
    variant: Variant
    items: Sequence[Item]
    outputs: Sequence[str]

    @cached_property
    def finder(self) -> SymptomFinder:
        cell = cell_of("trial", self.variant.language)
        cell = replace(cell, variant=self.variant, settings=Settings(chat=True))
        return SymptomFinder(run_of(cell, self.items, [Response("", {})]))

    def symptoms(self, at: int, output: str) -> list[str]:
        record: dict[str, list[str]] = {}
        self.finder.note(record, self.items[at], output, cut_off=False)
        return record.get("symptoms", [])


def chat_replies(data: Path) -> Iterator[Sample]:
    """Their prompts are not published with them, so nothing that a prompt holds is excused."""
    for path in sorted(data.glob("language_confusion/*.jsonl")):
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        for short, code in CODES.items():
            outputs = [row["completion"] for row in rows if row["language"] == short]
            items = [Item(str(at), str(at), "", (), "") for at in range(len(outputs))]
            yield Sample(path.stem, Variant(code, code, code), items, outputs)


def translations(data: Path) -> Iterator[Sample]:
    for pair in ("bn-hi", "xh-zu"):
        cell, systems = wmt_cell(data, pair)
        variant = Variant(pair, cell.language, cell.language, cell.source_language)
        rows = enumerate(zip(cell.sources, cell.references, strict=True))
        items = [Item(str(at), str(at), source, (right,), source) for at, (source, right) in rows]
        for name, outputs in systems.items():
            yield Sample(name, variant, items, outputs)


def counts_row(sample: Sample, show: bool) -> list[object]:
    found = [sample.symptoms(at, output) for at, output in enumerate(sample.outputs)]
    for item, output, symptoms in zip(sample.items, sample.outputs, found, strict=True):
        if show and (defects := sample.finder.defects(item, output, symptoms)):
            print(sample.system, sample.variant.name, item.id, defects)
    counts = [sum(name in symptoms for symptoms in found) for name in COLUMNS]
    return [sample.system, sample.variant.name, len(found), *counts]


def planted_rows(sample: Sample) -> Iterator[list[object]]:
    for fault, (symptom, step, spoil) in FAULTS.items():
        places = range(0, len(sample.outputs), step)
        found = [set(sample.symptoms(at, spoil(sample.outputs[at]))) for at in places]
        named = sum(symptom in each for each in found)
        others = sum(bool(each.intersection(DEFECTS) - {symptom}) for each in found)
        yield [sample.variant.name, fault, symptom, len(found), named, others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true", help="print each defect that is found")
    options = parser.parse_args()
    systems = list(translations(options.data))
    rows = [counts_row(each, options.show) for each in [*chat_replies(options.data), *systems]]
    print(tabulate(rows, ["system", "language", "outputs", *COLUMNS], "github"), end="\n\n")
    planted = [row for each in systems if each.system == "GTCOM" for row in planted_rows(each)]
    headers = ["pair", "fault", "symptom", "planted", "named", "another defect too"]
    print(tabulate(planted, headers, "github"))


if __name__ == "__main__":
    main()
