"""The table that `init --text` writes for a file of plain text."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glotgate.data.grids import MissingFieldError
from glotgate.data.sources import DataFiles
from glotgate.data.tables import SUFFIXES
from glotgate.errors import GlotgateError
from glotgate.suites.own import own_benchmark
from glotgate.suites.own_table import OwnTable
from glotgate.tasks.base import Cell

# What a table's column of sentences may be called.
COLUMNS = ("text", "sentence", "input")


def own_text_table(file: Path, languages: Sequence[str], folder: Path) -> dict[str, Any]:
    """Its keys. Every file is read, so that a mistake shows before anything is written."""
    if not languages:
        raise GlotgateError("--text needs --lang, to say which language the text is in.")
    if len(languages) > 1 and "{language}" not in str(file):
        raise GlotgateError("For several languages, put {language} in the name given to --text.")
    keys = {"kind": "text", "file": str(file), "language": list(languages)}
    from_project = Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    is_table = file.suffix.lower() in SUFFIXES
    for column in [{"input": name} for name in COLUMNS] if is_table else [{}]:
        try:
            _read(OwnTable.model_validate(keys | column))
            return keys | column | {"file": from_project}
        except MissingFieldError as error:
            missing = error
    raise GlotgateError(f"{missing} Name the column of sentences one of: {', '.join(COLUMNS)}.")


def _read(table: OwnTable) -> None:
    benchmark = own_benchmark("text", table, Path())
    for variant in benchmark.variants():
        benchmark.items(DataFiles(), Cell(benchmark, variant, benchmark.defaults))
