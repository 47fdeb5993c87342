"""The suite that a new project's releases are gated on."""

import json
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from glotgate.benchmarks.flores200 import FLORES
from glotgate.benchmarks.preflight_sources import (
    USUAL_SENTENCES,
    PreflightBenchmark,
    built_in_texts,
    has_text,
)
from glotgate.data.languages import ENGLISH, language, resolve
from glotgate.errors import GlotgateError, some
from glotgate.settings import Project
from glotgate.suites.catalog import BENCHMARKS
from glotgate.suites.own import own_benchmark
from glotgate.suites.own_table import OwnTable
from glotgate.suites.suite import Suite, SuiteBuilder, cells_of
from glotgate.suites.suite_table import SuiteTable
from glotgate.tasks.base import Benchmark, Cell

_Keys = Mapping[str, object]
RELEASE, OWN_TEXT, LONG = "release", "own_text", "16k"
# Five shots, as the regional suites have. WMT24++'s items are whole paragraphs.
_SETTINGS = {
    **dict.fromkeys(("belebele", "sib200", "flores200", "flores_plus", "smolsent"), "shots = 5"),
    **dict.fromkeys(("mgsm", "afrimgsm", "afrimmlu", "afrixnli"), "shots = 5"),
    "wmt24pp": "shots = 1",
    "global_mmlu": "limit = 1000",
    "preflight_text": "limit = 100",
}
# Each is run only in the languages that the other lacks, since the two do one job.
_STAND_INS = {"flores_plus": "flores200", "global_mmlu": "global_mmlu_lite", "smoldoc": "smolsent"}
# Training data, so only for a language in which nothing else is translated.
_LAST_RESORT = ("smolsent", "smoldoc")
WHAT_FLORES_ADDS = (
    "FLORES-200 adds translation to and from English, the likelihood of 1,012 sentences and the\n"
    "tokenizer's fertility. It needs a Hugging Face account that has accepted its terms."
)


@dataclass(frozen=True)
class NewSuite:
    suite: Suite
    # What glotgate.toml needs for it, if anything.
    table: str = ""
    # Whether the table says, in a comment, how to add FLORES-200.
    offers_flores: bool = False


def needs_account(benchmark: Benchmark) -> bool:
    return benchmark.dataset.folder in ("flores200", "flores_plus")


def needs_data(suite: Suite) -> bool:
    """Whether it reads files that only `--data` can supply."""
    built_in = {cell.benchmark for cell in suite.cells}.intersection(BENCHMARKS.values())
    return not suite.data and any(each.dataset.repo is None for each in built_in)


def release_suite(
    project: Project, name: str | None, languages: Sequence[str], own_text: _Keys | None = None
) -> NewSuite:
    """`own_text` is the table for the user's plain text, which the suite also runs."""
    built_in = SuiteBuilder(BENCHMARKS, {}, project.root)
    name = name or (None if languages else _existing(project))
    if name is None and not languages:
        african = built_in.build("african")
        left_out = [cell for cell in african.cells if needs_account(cell.benchmark)]
        keys = ['extends = "african"', *_comment("remove the next line.")]
        keys.append(f"exclude = {json.dumps(_names(left_out))}")
        return replace(_new(project, RELEASE, keys, []), offers_flores=True)
    if name is None:
        published = (each for each in project.benchmarks.values() if each.dataset.repo)
        public = cells_of(each for each in published if not isinstance(each, PreflightBenchmark))
        keys, rows, offers = _of_languages(public, languages, own_text)
        return replace(_new(project, RELEASE, keys, rows, own_text), offers_flores=offers)
    base = project.suite(name)
    if base.notice:
        raise GlotgateError(
            f"The suite {name} approves nothing, so it cannot gate a release. "
            "Choose another from `glotgate list suites`, or give --lang."
        )
    if name not in built_in.names or built_in.build(name) != base:
        if languages:
            raise GlotgateError(f"Set the languages of [suites.{name}] in glotgate.toml.")
        return NewSuite(base)
    keys = [f"extends = {json.dumps(name)}"]
    if not languages:
        return _new(project, name, keys, [])
    keys.append(f"languages = {json.dumps(_codes(base.cells, languages))}")
    adds_text = any(cell.benchmark.dataset is FLORES for cell in base.cells) and name != "text"
    rows = [_row("text")] if adds_text and not project.is_own("text") else []
    return _new(project, RELEASE, keys, rows, own_text)


def _new(
    project: Project, name: str, keys: list[str], rows: list[str], own_text: _Keys | None = None
) -> NewSuite:
    benchmarks, after = dict(project.benchmarks), []
    if own_text:
        table = OwnTable.model_validate(own_text)
        own = benchmarks[OWN_TEXT] = own_benchmark(OWN_TEXT, table, project.root)
        # By name, so that the suite's languages do not narrow them.
        rows = [_row(OWN_TEXT, variants=[variant.name for variant in own.variants()]), *rows]
        after = ["", f"[benchmarks.{OWN_TEXT}]", *_pairs(own_text)]

    def with_runs(rows: Sequence[str]) -> NewSuite:
        runs = ["run = [", *(f"    {row}" for row in rows), "]"] if rows else []
        text = "\n".join([f"[suites.{name}]", *keys, *runs, *after])
        tables = {name: SuiteTable.model_validate(tomllib.loads(text)["suites"][name])}
        return NewSuite(SuiteBuilder(benchmarks, tables, project.root).build(name), text)

    return with_runs([*_preflight_rows(project, with_runs(rows).suite, keys), *rows])


def preflight_left_out(project: Project, suite: Suite) -> list[str]:
    """Lines that say which languages lack preflight for want of text, and how to give it them."""
    names = _preflight_names(project)
    checked = {cell.variant.language for cell in suite.cells if cell.benchmark.id in names}
    codes = dict.fromkeys(cell.variant.language for cell in suite.cells)
    lacking = [code for code in codes if code not in checked and not _has_text(suite, code)]
    if not lacking:
        return []
    file = f"text/{lacking[0]}.txt"
    where, keys = f"data/{file}", 'the keys data = "data" and download_rest = true, and '
    if suite.data or needs_data(suite):
        where, keys = f"{file} in the data folder", ""
    return [
        f"Preflight is left out in {some([language(code).name for code in lacking], 8)}, where "
        "glotgate has no text.",
        f"To add it, put {USUAL_SENTENCES} or more sentences of each language, one to a line, in a "
        f"file such as {where}.",
        f"Then, in glotgate.toml, give [suites.{suite.name}] {keys}these lines in `run = [...]`:",
        *(f"    {_row(name, languages=lacking)}" for name in names),
    ]


def _preflight_names(project: Project) -> list[str]:
    return [key for key, each in project.benchmarks.items() if isinstance(each, PreflightBenchmark)]


def _has_text(suite: Suite, code: str) -> bool:
    # Under `--data`, nothing is downloaded.
    return code in built_in_texts() if needs_data(suite) else has_text(code)


def _preflight_rows(project: Project, suite: Suite, keys: Sequence[str]) -> list[str]:
    codes = list(dict.fromkeys(cell.variant.language for cell in suite.cells))
    covered = [code for code in codes if _has_text(suite, code)]
    follows = covered == codes and "languages" in tomllib.loads("\n".join(keys))
    where = {} if follows else {"languages": covered}
    names = _preflight_names(project)
    rows = [_row(name, **where) for name in names]
    if "long_recall" in names:
        note = "# It reads 16,384 tokens once in each language, or as many as the window holds."
        rows += [note, _row("long_recall", "options.tokens = 16384", label=LONG, **where)]
    return rows if covered else []


def _existing(project: Project) -> str | None:
    if RELEASE in project.suite_names:
        return RELEASE
    return None if project.suite().notice else project.default_suite


def _of_languages(
    public: Sequence[Cell], languages: Sequence[str], own_text: _Keys | None
) -> tuple[list[str], list[str], bool]:
    """The keys, the runs, and whether some are only offered, as those that need an account are."""
    if own_text:
        # The user's text may be in a language that no public benchmark has.
        published = {cell.variant.language for cell in public}
        languages = [each for each in languages if resolve(each) in published]
    if not languages:
        return [], [], False
    codes = _codes(public, languages)
    run, offered = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for code in [code for code in codes if code != ENGLISH] or codes:
        names = _useful([cell for cell in public if cell.variant.language == code])
        gated = [name for name in names if needs_account(BENCHMARKS[name])]
        for name in names:
            (offered if name in gated and gated != names else run)[name].append(code)
    # The others name their own languages.
    following = (run.keys() | offered.keys()).difference(_STAND_INS, _LAST_RESORT)
    running = following & run.keys()
    present = {cell.variant.language for cell in public if cell.benchmark.id in running}

    def row(name: str, own: list[str]) -> str:
        follows = name in following and present.issuperset(own)
        return _row(name) if follows else _row(name, languages=own)

    rows = [row(*pair) for pair in run.items()]
    if offers := [f"# {row(name, own)}" for name, own in offered.items() if name not in run]:
        rows += [*_comment("take the # from the runs below."), *offers]
    kept = [code for code in codes if code in present]
    return [f"languages = {json.dumps(kept)}"] if kept else [], rows, bool(offers)


def _useful(cells: Sequence[Cell]) -> list[str]:
    """The benchmarks of one language that need no judge."""
    cells = [cell for cell in cells if not cell.benchmark.needs_judge]
    open_translations = _names(
        cell for cell in cells if cell.variant.source_language and not needs_account(cell.benchmark)
    )
    spare = _LAST_RESORT if set(open_translations).difference(_LAST_RESORT) else ()
    names = _names(cells)
    return [name for name in names if name not in spare and _STAND_INS.get(name) not in names]


def _codes(cells: Sequence[Cell], languages: Sequence[str]) -> list[str]:
    """With English where the suite has it, so that a gain elsewhere cannot hide a loss there."""
    if all(cell.benchmark.any_language for cell in cells):
        return list(dict.fromkeys(map(resolve, languages)))
    present = dict.fromkeys(cell.variant.language for cell in cells)
    codes = [resolve(text, present) for text in languages]
    return list(dict.fromkeys(codes + [ENGLISH] * (ENGLISH in present)))


def _names(cells: Iterable[Cell]) -> list[str]:
    return list(dict.fromkeys(cell.benchmark.id for cell in cells))


def _row(benchmark: str, more: str = "", /, **keys: Sequence[str]) -> str:
    pairs = _pairs({"benchmark": benchmark, **keys})
    return f"{{ {', '.join(filter(None, [*pairs, more or _SETTINGS.get(benchmark)]))} }},"


def _pairs(keys: _Keys) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]


def _comment(how: str) -> list[str]:
    return [f"# {line}" for line in f"{WHAT_FLORES_ADDS}\nTo run it, {how}".splitlines()]
