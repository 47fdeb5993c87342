"""Files that cannot be had, gathered so that one short message covers them all."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from glotgate.errors import GlotgateError

Each = TypeVar("Each")
Read = TypeVar("Read")
_MOST_FILES = 6


class Missing(NamedTuple):
    # Worded alike for any data set, so that it is said once.
    cause: str
    dataset: str
    # Or the folder that would stand in for the whole data set.
    file: str = ""
    advice: tuple[str, ...] = ()
    # The file may well exist, but the Hub could not be asked.
    offline: bool = False


class MissingFilesError(GlotgateError):
    def __init__(self, *missing: Missing):
        self.missing = missing
        by_cause: dict[str, dict[str, list[str]]] = {}
        for each in missing:
            by_cause.setdefault(each.cause, {}).setdefault(each.dataset, []).append(each.file)
        causes = [f"{cause}: {_listed(files)}." for cause, files in by_cause.items()]
        advice = dict.fromkeys(text for each in missing for text in each.advice if text)
        super().__init__(" ".join([*causes, *advice]))


def merged(errors: Sequence[GlotgateError]) -> list[GlotgateError]:
    """One error for all that is missing, and then each other error once."""
    missing = [each for e in errors if isinstance(e, MissingFilesError) for each in e.missing]
    others = {str(each): each for each in errors if not isinstance(each, MissingFilesError)}
    return [*([MissingFilesError(*missing)] if missing else []), *others.values()]


def read_each(read: Callable[[Each], Read], things: Iterable[Each]) -> list[Read]:
    """Like `map`, but it goes on past a missing file, and then names all that are missing."""
    results, missing = [], list[Missing]()
    for thing in things:
        try:
            results.append(read(thing))
        except MissingFilesError as error:
            missing += error.missing
    if missing:
        raise MissingFilesError(*missing)
    return results


def _listed(files_by_dataset: dict[str, list[str]]) -> str:
    most, named = max(_MOST_FILES // len(files_by_dataset), 1), []
    for dataset, files in files_by_dataset.items():
        files = list(filter(None, dict.fromkeys(files)))
        more = f" and {len(files) - most:,} more" if len(files) > most else ""
        named.append(f"{dataset} ({', '.join(files[:most])}{more})" if files else dataset)
    return ", ".join(named)
