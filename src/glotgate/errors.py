"""The error that users are meant to read."""

import re
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class GlotgateError(Exception):
    """A problem that the user can mend. It is shown without a traceback, and never passes."""


def quoted(text: str, longest: int = 40) -> str:
    """Text from a user's data or a server, marked so that `withheld` finds it in a message."""
    return "“" + text[:longest].replace("”", '"') + "”"


def withheld(error: GlotgateError) -> GlotgateError:
    """The error without what it quotes, for a cell whose text is confidential."""
    return GlotgateError(re.sub("“[^”]*”?", "[text withheld]", str(error)))


def some(names: Sequence[str], shown: int = 3) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def unknown(kind: str, name: str, known: Iterable[str]) -> GlotgateError:
    """The error for a mistyped name, with the nearest right ones."""
    by_folded = {option.casefold(): option for option in known}
    nearest = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded)]
    if nearest:
        return GlotgateError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(nearest)}?")
    options = sorted(by_folded.values())
    listed = ", ".join(options[:30]) + (", ..." if len(options) > 30 else "")
    return GlotgateError(f"Unknown {kind} {name!r}. Choose from: {listed}.")


@contextmanager
def blaming_user_code(what: str) -> Iterator[None]:
    """An error in the user's own Python is bad input, named with its line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        # The first two frames are this function's and its caller's.
        frames = traceback.extract_tb(error.__traceback__)[2:3]
        places = "".join(f" at {Path(each.filename).name}, line {each.lineno}" for each in frames)
        said = quoted(str(error), 300)
        raise GlotgateError(f"{what} raised {type(error).__name__}{places}: {said}") from error
