"""The suite that a new project's releases are gated on."""

import json
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from glotgate.benchmarks.text import TEXT
from glotgate.data.languages import ENGLISH, resolve
from glotgate.errors import GlotgateError
from glotgate.settings import Project
from glotgate.suites.catalog import BENCHMARKS
from glotgate.suites.own import own_benchmark
from glotgate.suites.own_table import OwnTable
from glotgate.suites.suite import Suite, SuiteBuilder
from glotgate.suites.suite_table import SuiteTable

DEFAULT = "african"
OWN = "release"
OWN_TEXT = "own_text"
# Five, as the regional suites have. WMT24++'s items are whole paragraphs.
SHOTS = {
    **dict.fromkeys(("belebele", "sib200", "flores200", "flores_plus", "mgsm"), 5),
    **dict.fromkeys(("afrimgsm", "afrimmlu", "afrixnli"), 5),
    "wmt24pp": 1,
}
LIMITS = {"global_mmlu": 1000}
# Each is run only in the languages that the other lacks, since the two share their items.
STAND_INS = {"flores_plus": "flores200", "global_mmlu": "global_mmlu_lite"}
# Training data, so the last resort for a language.
SMOL = ("smolsent", "smoldoc")


@dataclass(frozen=True)
class NewSuite:
    suite: Suite
    # What glotgate.toml needs for it, if anything.
    table: str = ""


def release_suite(
    project: Project, name: str | None, languages: Sequence[str], own_text: str | None = None
) -> NewSuite:
    """`own_text` is the body of a table for the user's plain text, which the suite also runs."""
    base = (
        _public(project) if languages and not name else project.suite(name or _likeliest(project))
    )
    if base.notice:
        raise GlotgateError(
            f"The suite {base.name} approves nothing, so it cannot gate a release. "
            "Choose another from `glotgate list suites`, or give --lang."
        )
    if not languages:
        return NewSuite(base)
    bundled = SuiteBuilder(BENCHMARKS, {}, project.root)
    if name and (name not in bundled.names or bundled.build(name) != base):
        raise GlotgateError(f"Set the languages of [suites.{name}] in glotgate.toml.")
    if own_text and not name:
        # The user's text may be in a language that no public benchmark has.
        public = {cell.variant.language for cell in base.cells}
        languages = [each for each in languages if resolve(each) in public]
    codes = _codes(base, languages) if languages else []
    chosen = {} if name else _benchmarks(base, codes)
    if project.benchmarks[TEXT.id] is TEXT and name != TEXT.id and _suits_text(base, codes):
        chosen[TEXT.id] = []
    rows = [_row(each, its_languages) for each, its_languages in chosen.items()]
    if not name:
        # SMOL has no English cells, and a stand-in names its own languages.
        following = [project.benchmarks[each] for each in chosen if each not in STAND_INS]
        present = {variant.language for each in following for variant in each.variants()}
        codes = [code for code in codes if code in present]

    benchmarks, blocks = dict(project.benchmarks), []
    if own_text:
        table = OwnTable.model_validate(tomllib.loads(own_text))
        own = benchmarks[OWN_TEXT] = own_benchmark(OWN_TEXT, table, project.root)
        # By name, so that the suite's languages do not narrow them.
        variants = json.dumps([variant.name for variant in own.variants()])
        rows.append(f'benchmark = "{OWN_TEXT}", variants = {variants}')
        blocks.append(f"[benchmarks.{OWN_TEXT}]\n{own_text}")
    body = _body(name, codes, rows)
    tables = {OWN: SuiteTable.model_validate(tomllib.loads(body))}
    suite = SuiteBuilder(benchmarks, tables, project.root).build(OWN)
    return NewSuite(suite, "\n\n".join([f"[suites.{OWN}]\n{body}", *blocks]))


def _body(extends: str | None, codes: Sequence[str], rows: Sequence[str]) -> str:
    lines = [f"languages = {json.dumps(codes)}"] * bool(codes)
    lines += [f"extends = {json.dumps(extends)}"] * bool(extends)
    if rows:
        lines += ["run = [", *(f"    {{ {row} }}," for row in rows), "]"]
    return "\n".join(lines)


def _suits_text(base: Suite, codes: Sequence[str]) -> bool:
    """Only where FLORES-200 has a language that was asked for, and the suite reads it anyway."""
    published = {variant.language for variant in TEXT.variants()}
    reads_flores = any(cell.benchmark.dataset is TEXT.dataset for cell in base.cells)
    return reads_flores and not published.isdisjoint(_asked_for(codes))


def _asked_for(codes: Sequence[str]) -> Sequence[str]:
    return [code for code in codes if code != ENGLISH] or codes


def _likeliest(project: Project) -> str:
    if OWN in project.suite_names:
        return OWN
    return DEFAULT if project.suite().notice else project.default_suite


def _codes(base: Suite, languages: Sequence[str]) -> list[str]:
    """With English where the suite has it, so that a gain elsewhere cannot hide a loss there."""
    if all(cell.benchmark.any_language for cell in base.cells):
        return list(dict.fromkeys(map(resolve, languages)))
    present = dict.fromkeys(cell.variant.language for cell in base.cells)
    codes = [resolve(text, present) for text in languages]
    return list(dict.fromkeys(codes + [ENGLISH] * (ENGLISH in present)))


def _benchmarks(public: Suite, codes: Sequence[str]) -> dict[str, list[str]]:
    """Every benchmark that has one of the languages and needs no judge, with those languages."""
    chosen = defaultdict(list)
    for code in _asked_for(codes):
        cells = [cell for cell in public.cells if cell.variant.language == code]
        names = dict.fromkeys(c.benchmark.id for c in cells if not c.benchmark.needs_judge)
        useful = [name for name in names if name not in SMOL and STAND_INS.get(name) not in names]
        # Choices alone would leave the language's writing unguarded.
        if not any(BENCHMARKS[name].writes_text for name in useful):
            useful += [name for name in names if name in SMOL]
        for name in useful:
            chosen[name].append(code)
    return dict(chosen)


def _row(benchmark: str, languages: Sequence[str]) -> str:
    keys = {
        "benchmark": benchmark,
        "languages": benchmark in STAND_INS and languages,
        "shots": SHOTS.get(benchmark),
        "limit": LIMITS.get(benchmark),
    }
    return ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items() if value)


def _public(project: Project) -> Suite:
    """The published benchmarks whose names the project has not taken."""
    full = SuiteBuilder(BENCHMARKS, {}, project.root).build("full")
    cells = [
        c for c in full.cells if c.benchmark is not TEXT and not project.is_own(c.benchmark.id)
    ]
    return replace(full, cells=tuple(cells))
