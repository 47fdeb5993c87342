"""`glotgate explain`: rank the tensors behind a loss, and write a recipe that repairs it."""

import argparse
import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.explain.request import Order, request_of
from glotgate.files import write_whole
from glotgate.manifest import MANIFEST
from glotgate.pipeline.options import RunOptions
from glotgate.report.folder import claimed, default_folder, manifest_of
from glotgate.report.terminal import say

FIGURES, PAGE, CALIBRATION = FILES = ("explain.json", "explain.html", "calibration.txt")
USUAL_BUDGET = 10.0


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.results or default_folder(arguments.settings, "explain")
    with claimed(folder):
        manifest = manifest_of(folder)
        earlier = _earlier_recipe(folder)
        manifest.remove(manifest.withdraw(FILES))
        manifest.require_free(FILES if arguments.recipe else (FIGURES, PAGE))
        _check_recipe(arguments, folder, earlier)
        options = RunOptions.parsed(arguments, results=folder)
        budget = USUAL_BUDGET if arguments.budget is None else arguments.budget
        order = Order(arguments.recipe, folder / CALIBRATION, budget) if arguments.recipe else None
        request = request_of(options, order)

        # These import torch, which a refusal should not wait for.
        from glotgate.explain import showing
        from glotgate.explain.run import explain

        found, calibration = explain(
            request, folder, lambda step: say(f"{options.model}: {step}", file=sys.stderr)
        )
        figures = json.dumps(asdict(found), indent=1)
        manifest.write(FIGURES, figures + "\n")
        manifest.write(PAGE, showing.page(found))
        if found.recipe:
            manifest.write(CALIBRATION, calibration)
            try:
                write_whole(arguments.recipe, found.recipe.text)
            except OSError as error:
                raise GlotgateError(
                    f"Cannot write {arguments.recipe}: {error.strerror}. The recipe is also in "
                    f"{folder / FIGURES}."
                ) from error
    if arguments.json:
        print(figures)
    else:
        say(*showing.lines(found), f"Page: {folder / PAGE}")
    return 0


def _earlier_recipe(folder: Path) -> bytes | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((folder / FIGURES).read_bytes())["recipe"]["text"]).encode()
    return None


def _check_recipe(arguments: argparse.Namespace, folder: Path, earlier: bytes | None) -> None:
    """Only the last run's recipe, as it was written, may be replaced."""
    if not (path := arguments.recipe):
        if arguments.budget is not None:
            raise GlotgateError("--budget needs --recipe.")
        return
    is_free = not os.path.lexists(path)
    if earlier and path.is_file() and not path.is_symlink():
        is_free = path.stat().st_size == len(earlier) and path.read_bytes() == earlier
    if not is_free or path.resolve() in [(folder / name).resolve() for name in (*FILES, MANIFEST)]:
        raise GlotgateError(f"--recipe would write over {path}. Move it, or name a new file.")
