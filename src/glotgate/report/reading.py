"""Reading a run's outcome back from its results folder."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from glotgate.errors import GlotgateError
from glotgate.report.folder import RESULTS
from glotgate.verdict.outcomes import RunOutcome


def read(folder: Path) -> RunOutcome:
    path = folder / RESULTS
    try:
        fields = json.loads(path.read_bytes(), object_hook=_upgraded)
    except OSError as error:
        raise GlotgateError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise GlotgateError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(fields, dict) or fields.get("format") != RunOutcome.format:
        raise GlotgateError(f"{path} is not a glotgate result in format {RunOutcome.format}.")
    try:
        return _reader().validate_python(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise GlotgateError(f"{path} is damaged at {where}: {problem['msg']}.") from error


@cache
def _reader() -> TypeAdapter[RunOutcome]:
    return TypeAdapter(RunOutcome)


def _upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    if "subject" in fields and "verdict" in fields:
        fields.setdefault("status", _status_of(fields))
    # A figure that was not finite was written as null, and is read as absent.
    for name in ("metrics", "old_metrics", "groups"):
        if isinstance(scores := fields.get(name), dict):
            fields[name] = {key: value for key, value in scores.items() if value is not None}
    if isinstance(fields.get("interval"), list) and None in fields["interval"]:
        del fields["interval"]
    return fields


def _status_of(check: dict[str, Any]) -> str:
    """Of a check that an earlier release wrote, with a verdict and flags in place of a status."""
    if check["verdict"] == "pass":
        return "underpowered" if check.get("underpowered") else "pass"
    excuses = (name for name in ("waived", "accepted", "advisory") if check.get(name))
    unsettled = "undecided" if check.get("undecided") else "unproven"
    return next(excuses, "fail" if check["verdict"] == "fail" else unsettled)
