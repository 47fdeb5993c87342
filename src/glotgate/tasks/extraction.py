"""Reading a choice out of generated text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import regex

from glotgate.metrics import announcing
from glotgate.metrics.announcing import MARKUP, plain
from glotgate.tasks.mentions import Mention, mentions

# In a signature. A change that can read an output differently makes a new version.
VERSION = 2

_LINE_START = regex.compile(rf"(?r)(?:\A|\n){MARKUP}(?:[-•]|\d+\.)?{MARKUP}")
_LINE_END = regex.compile(rf"{MARKUP}[.。।።]?{MARKUP}(?:\r?\n|\Z)")
# What follows the letter that heads an option, as in "B. Fez" and "(b) Fez".
_HEADING_MARK = regex.compile(r"[*_]*+(?:[.):\]]| -|\r?\n|\Z)")


@dataclass(frozen=True)
class NamedChoice:
    """One choice that a reply names, or a list of them, with the text on each side."""

    positions: frozenset[int]
    faint: bool
    start: int
    lead: str
    rest: str

    @property
    def heads_line(self) -> bool:
        return bool(_HEADING_MARK.match(self.rest) and _LINE_START.match(self.lead))

    @property
    def fills_line(self) -> bool:
        return bool(_LINE_END.match(self.rest) and _LINE_START.match(self.lead))

    @property
    def is_bracketed(self) -> bool:
        return self.lead.endswith(("(", "[", "**")) and self.rest.startswith((")", "]", "**"))

    @property
    def is_announced(self) -> bool:
        # Neither "Answer B is wrong" nor "the best is B in other cases" settles anything.
        if announcing.ends_clause(self.rest):
            led = announcing.announcement(self.lead, of_choice=True) is not None
        else:
            led = announcing.announcement(self.lead, of_choice=False) in ("verb", "colon")
        return led or announcing.is_chosen(self.lead, self.rest)

    @property
    def is_called_right(self) -> bool:
        led = announcing.announcement(self.lead, of_choice=True) in ("verb", "colon")
        return led or announcing.is_called_right(self.rest)

    @property
    def is_denied(self) -> bool:
        # What follows "C)" is the option's own text, which may open with "No".
        heads_text = self.heads_line and self.rest.startswith(")")
        return announcing.is_denied(self.lead, "" if heads_text else self.rest)

    @property
    def is_labelled(self) -> bool:
        """As in "Antwort: C", but after any word, which serves the languages that no list has."""
        return announcing.follows_colon(self.lead) and announcing.ends_clause(self.rest)


def read_choice(output: str, choices: Sequence[str], language: str | None = None) -> int | None:
    """The position of the choice that an output gives. None if it gives none, or hedges.

    The last one announced counts, as in "so the answer is C". Failing that, the one that is set
    apart, or the only one named. The letters of the script of `language`, a code such as
    `ary_Arab`, stand for A, B and so on; with no language, those of any script do.
    """
    text = plain(output).strip()
    for fold in (str, str.casefold):
        for position, choice in enumerate(choices):
            if _bare(text) and fold(_bare(text)) == fold(_bare(plain(choice))):
                return position
    # A list of most of the choices only repeats the question.
    most = min(len(choices), 4)
    found = _cut_from_headings(list(_named_choices(text, mentions(text, tuple(choices), language))))
    for each in reversed(found):
        if (len(each.positions) < most or each is found[-1]) and each.is_announced:
            return _the_only([each])
    return _unannounced(text, [each for each in found if len(each.positions) < most])


def _unannounced(text: str, found: Sequence[NamedChoice]) -> int | None:
    named = [
        each
        for each in found
        if not each.faint or each.heads_line or each.is_bracketed or each.is_labelled
    ]
    standing = [each for each in named if not each.is_denied]
    set_apart = [each for each in standing if each.fills_line or each.is_called_right]
    if standing and standing[0] is named[0] and _opens_reply(text, named):
        set_apart.append(named[0])
    if set_apart:
        return _the_only(set_apart)
    if labelled := [each for each in standing if each.is_labelled]:
        return _the_only(labelled[-1:] if labelled[-1] is named[-1] else labelled)
    return _the_only(named) if standing else None


def _opens_reply(text: str, named: Sequence[NamedChoice]) -> bool:
    """Whether the first line is one option, as in "B. Fez", and no other line is."""
    first, line_end = named[0], len(text.partition("\n")[0])
    others = [each for each in named if each.positions != first.positions]
    return (
        first.start < line_end
        and first.heads_line
        and not any(each.start < line_end or each.heads_line for each in others)
    )


def _cut_from_headings(found: Sequence[NamedChoice]) -> list[NamedChoice]:
    """Where the options are set out a line each, "Answer options:" does not announce the first."""
    firsts = {
        first
        for first, second in pairwise(found)
        if [*first.positions, *second.positions] == [0, 1]
        and first.heads_line
        and second.heads_line
    }
    return [replace(each, lead="") if each in firsts else each for each in found]


def _the_only(found: Iterable[NamedChoice]) -> int | None:
    positions = {position for each in found for position in each.positions}
    return positions.pop() if len(positions) == 1 else None


def _bare(text: str) -> str:
    return text.strip(" \t\r\n.:*()[]\"'“”。")


def _named_choices(text: str, mentioned: Iterable[Mention]) -> Iterator[NamedChoice]:
    lists: list[list[Mention]] = []
    for mention in mentioned:
        last = lists[-1][-1] if lists else None
        if last and last.faint == mention.faint and _are_listed(text, last, mention):
            lists[-1].append(mention)
        else:
            lists.append([mention])
    for members in lists:
        first, last = members[0], members[-1]
        positions = frozenset(each.position for each in members)
        lead, rest = announcing.before(text, first.start), announcing.after(text, last.end)
        yield NamedChoice(positions, first.faint, first.start, lead, rest)


def _are_listed(text: str, first: Mention, second: Mention) -> bool:
    between = text[first.end : second.start]
    # As in "Answer: B, C is wrong".
    if between == ", " and announcing.is_denied("", announcing.after(text, second.end)):
        return False
    # Darija's د is also "of", and ب is "with".
    return not (first.faint and between.isspace()) and announcing.joins_list(between)
