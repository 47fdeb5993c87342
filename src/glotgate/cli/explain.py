"""`glotgate explain`: rank the tensors behind a loss, and write a recipe that repairs it."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.explain.request import request_of
from glotgate.files import write_whole
from glotgate.pipeline.options import RunOptions
from glotgate.report.folder import claimed, default_folder, manifest_of
from glotgate.report.terminal import safe_lines

FIGURES, PAGE, CALIBRATION = FILES = ("explain.json", "explain.html", "calibration.txt")
USUAL_BUDGET = 10.0
# No recipe is as long.
MOST_RECIPE_BYTES = 2**20


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.results or default_folder(arguments.settings, "explain")
    with claimed(folder):
        manifest = manifest_of(folder)
        manifest.remove(manifest.withdraw(FILES))
        manifest.require_free(FILES if arguments.recipe else (FIGURES, PAGE))
        _check_recipe(arguments, folder)
        options = RunOptions.parsed(arguments, results=folder)
        request = request_of(options, for_recipe=bool(arguments.recipe))

        # These import torch, which a refusal should not wait for.
        from glotgate.explain import showing
        from glotgate.explain.recipes import Order
        from glotgate.explain.run import explain

        def say(step: str) -> None:
            print(*safe_lines([f"{options.model}: {step}"]), file=sys.stderr)

        budget = USUAL_BUDGET if arguments.budget is None else arguments.budget
        order = Order(arguments.recipe, folder / CALIBRATION, budget) if arguments.recipe else None
        found, calibration = explain(request, folder, order, say)
        figures = json.dumps(asdict(found), indent=1)
        manifest.write(FIGURES, figures + "\n")
        manifest.write(PAGE, showing.page(found))
        if found.recipe:
            manifest.write(CALIBRATION, calibration)
            write_whole(arguments.recipe, found.recipe.text)
    if arguments.json:
        print(figures)
    else:
        print(*safe_lines([*showing.lines(found), f"Page: {folder / PAGE}"]), sep="\n")
    return 0


def _check_recipe(arguments: argparse.Namespace, folder: Path) -> None:
    if not (path := arguments.recipe):
        if arguments.budget is not None:
            raise GlotgateError("--budget needs --recipe.")
        return
    is_ours = path.resolve() in [(folder / name).resolve() for name in FILES]
    is_model = path.suffix.lower() in (".gguf", ".safetensors", ".bin")
    is_large = path.exists() and path.stat().st_size > MOST_RECIPE_BYTES
    if is_ours or is_model or is_large or path.is_dir():
        raise GlotgateError(f"--recipe would write over {path}. Name a new text file.")
