"""Tokenizer fertility: what a language costs in tokens. It is reported, and never blocks.

Source: FLORES-200 `devtest`, CC BY-SA 4.0. No prompt; special tokens are not counted.
Metrics: tokens per word, and tokens per token of the same sentences in English. Lower is better.

Departures: Franken-Adapter's (arXiv 2502.08037) own definition was not seen. Words are those that
the metrics use, so in a script without spaces each letter counts as one. Compare across scripts
by the second metric.
"""

from collections.abc import Sequence

from glotgate.benchmarks.flores200 import FLORES, parallel
from glotgate.data.languages import ENGLISH, published_in
from glotgate.data.sources import DataFiles
from glotgate.metrics.words import words
from glotgate.models.interface import Capability, Models, TokenCountRequest
from glotgate.tasks.base import Benchmark, Cell, Item, Question, Response, Responses, Settings

SIGNATURES = {"fertility": "fertility|special:no", "tokens_vs_english": "tokens_vs_english"}


class Fertility(Benchmark):
    id = "fertility"
    dataset = FLORES
    corpus = "flores200"
    advisory = True
    languages = published_in("flores200")

    def takes(self, setting: str, settings: Settings) -> bool:
        return setting == "limit"

    def needs(self, settings: Settings) -> set[Capability]:
        return set()

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        sentences = parallel(files, "devtest", cell.variant.language, ENGLISH)
        return [
            Item(key, key, text, (english,), text) for key, (text, english) in sentences.items()
        ]

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        items = [question.item for question in questions]
        texts = [text for item in items for text in (item.source, item.references[0])]
        answers = models.candidate.ask([TokenCountRequest(text) for text in texts])
        responses = [
            Response(
                prompt=item.source,
                counts={
                    "fertility": (own.tokens, len(words(item.source, cell.variant.language))),
                    "tokens_vs_english": (own.tokens, english.tokens),
                },
                cached=own.cached and english.cached,
            )
            for item, own, english in zip(items, answers[::2], answers[1::2], strict=True)
        ]
        return Responses(responses, SIGNATURES)


BENCHMARKS = (Fertility(),)
