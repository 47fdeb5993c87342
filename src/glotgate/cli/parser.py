"""Every command's arguments. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
from functools import partial
from pathlib import Path

from glotgate.pipeline.option_values import path
from glotgate.pipeline.options import GROUPS, ModelOptions, SuiteOptions, add_options, names_in

_FORMATS = ("table", "markdown", "csv", "json")
_PROJECT = ("suite", "data", "download_rest", "golden", "settings")
_OF_ONE_MODEL = ("model", "model_identity")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="glotgate",
        description="Tools around the release gate.",
        epilog="The gate itself is a pytest suite: pytest evals --model PATH",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_arguments in (
        ("init", "write a project that gates a model", _init),
        ("list", "list benchmarks, languages, suites or cells", _list),
        ("fetch", "download a suite's data and models, to run with no network", _fetch),
        ("show", "print an item's exact prompt and scored tokens", _show),
        ("doctor", "check a model on this machine, and estimate a suite's time", _doctor),
        ("compare", "compare stored runs, goldens or other tools' logs, with no model", _compare),
        ("record", "make the logs of lm-eval or Inspect a golden", _record),
        ("sweep", "gate several candidates, and name the smallest that passes", _sweep),
        ("bisect", "find the first checkpoint of a training run that fails", _bisect),
        ("explain", "rank the tensors behind a loss, and write a recipe to repair it", _explain),
        ("accept", "waive a drop that a run found, for that model alone", _accept),
        ("score", "score text files from any system", _score),
    ):
        description = f"{purpose[0].upper()}{purpose[1:]}."
        add_arguments(commands.add_parser(name, help=purpose, description=description))
    return parser


def _init(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="nothing in it is overwritten")
    add("--text", type=Path, metavar="FILE", help="also gate on your own sentences, one to a line")
    add_options(add, "lang", suite="the built-in suite that gates releases")


def _list(parser: argparse.ArgumentParser) -> None:
    subjects = ("benchmarks", "languages", "suites", "cells")
    parser.add_argument("subject", nargs="?", choices=subjects, default="benchmarks")
    add_options(parser.add_argument, "lang", *_PROJECT)


def _fetch(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument, "lang", "shots", *_PROJECT)
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="HUB_ID",
        help="also download this model, adapter or judge, as ID or ID@REVISION; may be repeated",
    )


def _show(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cell", metavar="CELL", help="such as belebele/yor_Latn")
    add("--item", metavar="ID", help="default: the first that --limit takes")
    add_options(add, model="only its tokenizer is loaded")
    add_options(add, "adapter", "revision", "trust_remote_code", "shots", "chat", *_PROJECT)


def _doctor(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_options(partial(add, required=True), model="a transformers checkpoint")
    unused = ("model", "plain", "ray", "no_cache")
    add_options(add, *names_in(ModelOptions, SuiteOptions, but=unused))


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", type=Path, metavar="OLD", help="a results folder, a golden, or a tool's logs")
    add("new", type=Path, nargs="+", metavar="NEW", help="likewise; each is gated against OLD")
    add("--format", type=str.lower, choices=_FORMATS, default="table")
    add("--metric", metavar="NAME", help="to show for one NEW; default: each cell's gated metric")
    add_options(add, "change", "max_loss", "release", "settings", "data")
    add_options(add, results="where the pages go")
    add("--notify", action="append", metavar="URL", help="an Apprise URL to alert unless it passes")


def _record(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", type=Path, metavar="LOGS", help="a folder of them, or one file")
    add_options(parser.add_argument, "settings", golden="default: golden/lm-eval or golden/inspect")


def _sweep(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="folders, Hub ids, adapters or GGUF files")
    add("--format", type=str.lower, choices=_FORMATS, default="table")
    add_options(add, *names_in(*GROUPS, but=_OF_ONE_MODEL))


def _bisect(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN_DIR", help="it holds the checkpoints")
    add("--json", action="store_true", help="print one JSON object")
    unused = (*_OF_ONE_MODEL, "revision", "adapter", "endpoint", "release", "pinned", "history")
    add_options(add, *names_in(*GROUPS, but=unused))


def _explain(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--recipe", type=path, metavar="FILE", help="write what to keep in higher precision")
    add("--budget", type=_points, metavar="PERCENT", help="the recipe's extra size; default: 10")
    reworded = {"baseline": "the approved model", "limit": "N sentences in each language"}
    add_options(add, *names_in(*GROUPS, but=(*reworded, "golden", "ray")), **reworded)


def _accept(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--reason", required=True, help="it is shown in every report")
    add(
        "--max-drop",
        type=_points,
        metavar="POINTS",
        help="the largest drop in score to accept; default: the one that the run found",
    )
    add_options(add, "cells", "lang", "results", "golden", "settings")


def _score(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("hypothesis", type=Path, metavar="HYP", help="the system's outputs, one a line")
    add("--ref", type=Path, action="append", required=True, help="references; may be repeated")
    add(
        "--metric",
        default="chrf",
        help="chrf (the default), chrf++, bleu, ter, rouge1, rouge2, rougeL, token_f1, "
        "exact_match, number_match, levenshtein or cer",
    )
    add("--lang", help="the language of the outputs, such as zul_Latn, zu or Zulu")
    add(
        "--normalize",
        type=str.lower,
        choices=("nfc", "none"),
        default="nfc",
        help="none gives sacreBLEU's figures exactly (default: nfc)",
    )
    add("--baseline", type=Path, metavar="OLD", help="earlier outputs; exit 1 unless HYP passes")
    add("--margin", type=float, metavar="DROP", help="the drop to allow (default: 1 on 0-100)")
    add("--false-alarm", type=float, metavar="RATE", help="of the paired test (default: 0.05)")
    add("--settings", type=Path, metavar="FILE", help="the glotgate.toml that has your own metric")
    add("--json", action="store_true", help="print one JSON object")


def _points(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, 0 or more")
    return float(text)
