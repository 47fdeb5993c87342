"""FLORES-200 (NLLB Team, 2022; arXiv 2207.04672): sentence translation among 204 variants.

Source: `facebook/flores`, which is gated, as `data/language/<language>/<split>-*.parquet`; or the
makers' archive, as `<language>.<split>`. Scores `devtest`, 1,012 sentences; shots are the first of
`dev`. CC BY-SA 4.0. English to and from every language is listed, and a suite may name any pair.
Prompt: lm-evaluation-harness's AfroBench prompt 1; in a chat, this project's instruction.
Metrics: chrF++; chrF and BLEU.

Departures: the prompt does not end in a space, white space around a sentence is dropped, and
outside a chat a line break stops generation. lm-eval reports plain chrF. There is no spBLEU.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from glotgate.data.languages import ENGLISH, language, pair_of, published_in, resolve
from glotgate.data.missing import read_each
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_lines, read_rows
from glotgate.errors import GlotgateError
from glotgate.tasks.base import Cell, Item, Settings, SplitBenchmark, Variant
from glotgate.tasks.text import TextBenchmark, translation_prompt

FLORES = Dataset(
    "flores200",
    "facebook/flores",
    "CC BY-SA 4.0",
    "NLLB Team, 2022",
    advice=(
        "The makers' archive needs no account, and is linked from "
        "https://github.com/facebookresearch/flores. Or put flores200, text and fertility in your "
        "suite's `exclude`, and run flores_plus (FLORES+, which has its own terms to accept) or "
        "wmt24pp (which is open) in their place."
    ),
)


class Flores200(SplitBenchmark, TextBenchmark):
    id = "flores200"
    dataset = FLORES
    defaults = Settings(stop=("\n",), max_new_tokens=256)
    metrics = ("chrf++", "chrf", "bleu")
    languages: Collection[str] = published_in("flores200")
    scored_split = "devtest"

    def variants(self) -> list[Variant]:
        return to_and_from_english(code for code in self.languages if code != ENGLISH)

    def variant(self, name: str) -> Variant:
        return direction(*two_languages(name, self._variety))

    def _variety(self, typed: str) -> str:
        """One with a suffix is taken only by its full name."""
        codes = [each for each in self.languages if each == each[:8]]
        return typed if typed in self.languages else resolve(typed, codes)

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        source, target = cell.variant.name.split("-")
        pairs = parallel(files, split, source, target)
        names = language(source).prompt_name, language(target).prompt_name
        return translation_items(cell, pairs, *names)


def translation_items(
    cell: Cell, pairs: Mapping[str, tuple[str, str]], source_name: str, target_name: str
) -> list[Item]:
    """`pairs` has each sentence and its translation, by id."""
    tests_target = cell.variant.language == cell.variant.output_language
    items = []
    for key, (text, reference) in pairs.items():
        asked = translation_prompt(cell, text, source_name, target_name)
        shared = reference if tests_target else text
        items.append(Item(key, key, asked, (reference,), text, shared_sentence=shared))
    return items


def direction(source: str, target: str, tested: str | None = None) -> Variant:
    """The target is under test, unless it is English. A code may have a variety's suffix."""
    tested = tested or (source if target == ENGLISH else target)
    return Variant(f"{source}-{target}", tested[:8], target[:8], source[:8])


def to_and_from_english(codes: Iterable[str]) -> list[Variant]:
    return [direction(*pair) for code in codes for pair in ((ENGLISH, code), (code, ENGLISH))]


def two_languages(name: str, code_for: Callable[[str], str]) -> tuple[str, str]:
    codes = pair_of(name, code_for)
    if len(codes) != 2 or codes[0] == codes[1]:
        raise GlotgateError(f"{name!r} is not a pair of languages, such as fra_Latn-ary_Arab.")
    return codes[0], codes[1]


def sentences(files: DataFiles, split: str, code: str) -> dict[str, str]:
    """By an id such as `devtest-1`."""
    return _by_id(files, split, _rows(_path(files, split, code)))


def parallel(files: DataFiles, split: str, first: str, second: str) -> dict[str, tuple[str, str]]:
    """Each sentence in two languages."""
    paths = read_each(lambda code: _path(files, split, code), (first, second))
    rows = list(map(_rows, paths))
    if len(rows[0]) != len(rows[1]):
        blank = [row for row in (*rows[0], *rows[1]) if not row.optional_text("sentence").strip()]
        hint = f" {blank[0].error(None, 'the sentence is empty')}" if blank else ""
        raise GlotgateError(
            f"{paths[0]} has {len(rows[0])} sentences and {paths[1]} has {len(rows[1])}, "
            f"so they do not line up.{hint} Download them again."
        )
    one, other = (_by_id(files, split, each) for each in rows)
    return {key: (text, other[key]) for key, text in one.items() if key in other}


def _path(files: DataFiles, split: str, code: str) -> Path:
    on_hub = f"data/language/{code}/{split}-00000-of-00001.parquet"
    return files.path(FLORES, on_hub, f"{code}.{split}")


def _rows(path: Path) -> list[DataRow]:
    if path.suffix == ".parquet":
        return sorted(read_rows(path, ("id", "sentence")), key=lambda row: row.integer("id"))
    lines = read_lines(path)
    while lines and not lines[-1].strip():
        lines.pop()
    return [DataRow(path, at, {"sentence": line}) for at, line in enumerate(lines, start=1)]


def _by_id(files: DataFiles, split: str, rows: list[DataRow]) -> dict[str, str]:
    ids = {row.line: f"{split}-{at}" for at, row in enumerate(rows, start=1)}
    return dict(
        files.odd_rows.skipping(rows, lambda row: (ids[row.line], row.text("sentence").strip()))
    )


BENCHMARKS = (Flores200(),)
