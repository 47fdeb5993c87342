"""`--pinned` and `--history`: how far a model has moved over several releases."""

from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.stored import StoredRun, compare, open_stored
from glotgate.report.history import Drift, trend
from glotgate.verdict.policy import Policy


def check_drift_options(options: RunOptions) -> None:
    """Refuse a wrong folder before any inference."""
    if options.pinned:
        open_stored(options.pinned)
    if options.history:
        _require_folder(options.history)


def drift_of(run: StoredRun, policy: Policy, results: Path, options: RunOptions) -> Drift:
    """Neither part bears on the verdict, so trouble with either is only a warning."""
    distance, past, warnings = None, None, []
    try:
        if options.pinned:
            distance = compare(open_stored(options.pinned), run, policy)
    except (GlotgateError, OSError) as error:
        warnings.append(f"The distance from the pinned golden is not shown. {error}")
    try:
        if options.history and run.outcome:
            _require_folder(options.history)
            past, unread = trend(options.history, run.outcome, results)
            warnings += unread
    except (GlotgateError, OSError) as error:
        warnings.append(f"The trend is not shown. {error}")
    return Drift(distance, past, warnings)


def _require_folder(history: Path) -> None:
    if not history.is_dir():
        raise GlotgateError(f"{history} is not a folder. --history takes a folder of past results.")
