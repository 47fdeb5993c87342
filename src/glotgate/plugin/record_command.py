"""The commands that would record this run as the golden, or waive its drop."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from glotgate.golden.record_set import RecordSet
from glotgate.golden.update import mixture
from glotgate.pipeline.options import RunOptions
from glotgate.verdict.outcomes import RunOutcome

# Each flag, and whether it takes a value.
_NEVER = {"--release": False, "--snapshot-update": False, "--fail-fast": False, "--notify": True}
_NEVER |= dict.fromkeys(("--lf", "--last-failed", "--sw", "--stepwise", "-x", "--exitfirst"), False)
_NEVER |= {"--maxfail": True}
_FILTERS = dict.fromkeys(("-k", "-m", "--lang", "--deselect", "--ignore", "--ignore-glob"), True)


def record_command(config: pytest.Config, outcome: RunOutcome, golden: RecordSet) -> str:
    """Without what may be secret, and without any filter for which it would be refused."""
    ran = {cell.id: cell.n for cell in outcome.cells}
    mixes = bool(outcome.model and mixture(golden, outcome.model.identity, ran))
    shrinks = any(ran.get(id_, cell.n) < cell.n for id_, cell in golden.cells.items())
    dropped = _NEVER | (_FILTERS if mixes else {}) | ({"--limit": True} if shrinks else {})
    arguments = list(_without(list(map(str, config.invocation_params.args)), dropped))
    if mixes:
        modules = [each for each in config.args if each.partition("::")[0].endswith(".py")]
        folders = dict.fromkeys(str(Path(each.partition("::")[0]).parent) for each in modules)
        arguments = [*folders, *(each for each in arguments if each not in (*modules, *folders))]
    public = [
        re.sub(r"(?<=://)[^/]*@|\?.*", "", each) if "://" in each else each for each in arguments
    ]
    return shlex.join(["pytest", *public, "--snapshot-update"])


def _without(arguments: Sequence[str], flags: dict[str, bool]) -> Iterator[str]:
    remaining = iter(arguments)
    for argument in remaining:
        flag = argument.partition("=")[0] if argument.startswith("--") else argument[:2]
        if flag not in flags:
            yield argument
        elif flags[flag] and flag == argument:
            next(remaining, None)


def accept_command(options: RunOptions) -> str:
    """It must name this run's folders, or it would waive whatever ran last in the default ones."""
    places = {
        "--settings": options.settings,
        "--results": options.results,
        "--golden": options.golden,
    }
    given = (
        each for flag, path in places.items() if path for each in (flag, os.path.relpath(path))
    )
    return shlex.join(["glotgate", "accept", *given])
