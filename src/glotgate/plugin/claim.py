"""Taking the results folder and voiding its verdict, before anything else can fail."""

import os
import shlex
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from glotgate.errors import GlotgateError
from glotgate.files import find_settings
from glotgate.report import folder as results_folder

_HELD = pytest.StashKey[set[Path]]()
_GATING = {"--model", "--suite", "--release", "--endpoint", "--results", "--golden", "--change"}
_GATING |= {"--baseline"}
_ONLY_ASKING = {"-h", "--help", "-V", "--version", "--co", "--collect-only", "--collectonly"}
_ONLY_ASKING |= {"--fixtures", "--markers", "--fixtures-per-test"}


def claim(config: pytest.Config, folder: Path) -> None:
    """Hold the folder until pytest ends."""
    held = config.stash.setdefault(_HELD, set())
    if folder.resolve() not in held:
        stack = ExitStack()
        stack.enter_context(results_folder.claimed(folder))
        config.add_cleanup(stack.close)
        held.add(folder.resolve())


def claim_early(config: pytest.Config) -> None:
    """The arguments are not parsed yet. An xdist worker finds the folder held, and leaves it."""
    with suppress(GlotgateError, OSError, ValueError):
        arguments = _arguments(config)
        if is_gate_run(config):
            folder = results_named(config)
            if folder.exists():
                claim(config, folder)
                results_folder.void(folder, _value(arguments, "--suite") or "unknown")
                _remove_junit(config, _value(arguments, "--junitxml", "--junit-xml"))


def is_gate_run(config: pytest.Config) -> bool:
    """Whether the user expects a verdict. Their other tests must leave the last one alone."""
    arguments = _arguments(config)
    flags = {argument.partition("=")[0] for argument in arguments}
    start = config.invocation_params.dir
    paths = [each.partition("::")[0] for each in arguments if not each.startswith("-")]
    if not any(os.path.exists(start / path) for path in paths):  # noqa: PTH110
        paths = [*paths, *config.getini("testpaths")]
    names_evals = any(
        "evals" in Path(os.path.relpath(start / path, config.rootpath)).parts for path in paths
    )
    return not flags & _ONLY_ASKING and (bool(flags & _GATING) or names_evals)


def results_named(config: pytest.Config) -> Path:
    """Never from rootdir, which a model's path among the arguments can move."""
    arguments, start = _arguments(config), config.invocation_params.dir
    if given := _value(arguments, "--results"):
        return start / Path(given).expanduser()
    named = _value(arguments, "--settings")
    settings = start / Path(named).expanduser() if named else find_settings(start)
    return (settings.parent if settings else start) / results_folder.DEFAULT_FOLDER


def _arguments(config: pytest.Config) -> list[str]:
    added = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    return [*added, *map(str, config.invocation_params.args)]


def _value(arguments: list[str], *flags: str) -> str | None:
    found = None
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, joined, value = argument.partition("=")
        if flag in flags:
            found = value if joined else "" if following.startswith("-") else following
    return found and found.strip() and found


def _remove_junit(config: pytest.Config, name: str | None) -> None:
    """pytest replaces it only at the end of a session, and a CI job publishes what is there."""
    path = config.invocation_params.dir / Path(name or "").expanduser()
    if path.is_file() and b'name="release_gate"' in path.read_bytes():
        path.unlink()
