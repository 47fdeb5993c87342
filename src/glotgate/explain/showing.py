"""An explanation in words, tables and a picture of layers by kinds of tensor."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from glotgate.explain.blame import NO_DIVERGENCE
from glotgate.explain.explanation import Explanation
from glotgate.report.formats import count, language_name
from glotgate.report.page import render_template
from glotgate.report.tables import Table

ROWS_PRINTED, ROWS_ON_PAGE = 10, 30
LAYER = re.compile(r"(.*?)\.(\d+)\.(.*)")
NO_LAYER = "none"


@dataclass(frozen=True)
class Picture:
    title: str
    kinds: list[str]
    # By layer, and then by kind.
    shares: dict[str, dict[str, float]]

    @property
    def largest(self) -> float:
        return max(share for row in self.shares.values() for share in row.values())

    def total(self, kind: str) -> float:
        return sum(row.get(kind, 0.0) for row in self.shares.values())

    def depth(self, share: float) -> float:
        """From 0 to 1."""
        return round(share / self.largest, 2) if share > 0 else 0.0


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:z.1%}"


def headline(found: Explanation) -> str:
    elsewhere = "Look at its activations, kernels, configuration and tokenizer."
    is_elsewhere = (found.unexplained or 0) > 0.5
    if all(each.kl <= NO_DIVERGENCE for each in found.languages) or not found.tensors:
        same = "The weights that differ change nothing on this text."
        said = same if found.tensors else "The two models have the same weights."
        return f"{said} Yet {found.model} predicts otherwise. {elsewhere}" if is_elsewhere else said
    if is_elsewhere:
        return (
            f"The weights leave {found.unexplained:.0%} of the change unexplained, so no tensor is "
            f"the main cause. {elsewhere}"
        )
    first, so_far, needed = found.tensors[0], 0.0, 0
    while so_far < 0.5 and needed < len(found.tensors):
        so_far, needed = so_far + found.tensors[needed].share, needed + 1
    if needed == 1:
        return (
            f"One tensor, {first.name}, has {first.share:.0%} of the blame. Putting the approved "
            f"one back removes {first.swapped:z.0%} of the divergence."
        )
    return (
        f"{needed} of the {len(found.tensors)} changed tensors have "
        f"half of the blame. The first is {first.name}, with {percent(first.share)}."
    )


def languages_table(found: Explanation) -> Table:
    header = ("language", "KL, nats a token", "bits", "unexplained", "tokens", "text")
    rows = []
    for each in found.languages:
        worst = max(found.tensors, key=lambda one: one.by_language[each.language], default=None)
        share = worst.by_language[each.language] if worst else 0
        rows.append(
            [
                language_name(each.language),
                f"{each.kl:.4f}",
                "" if each.bits_change is None else f"{each.bits_change:+z.1f}%",
                percent(each.unexplained),
                f"{each.tokens:,}",
                each.source,
                f"{worst.name}, {percent(share)}" if worst and share else "",
            ]
        )
    return Table((*header, "most blamed"), rows).filled()


def tensors_table(found: Explanation, most: int, *, by_language: bool = True) -> Table:
    codes = [each.language for each in found.languages if by_language and len(found.languages) > 1]
    header = ("tensor", "type", "moved by", "share", "by swap", *map(language_name, codes))
    rows = [
        [
            each.name,
            each.type + "*" * each.retyped,
            *map(percent, (each.change, each.share, each.swapped)),
            *(percent(each.by_language[code]) for code in codes),
        ]
        for each in found.tensors[:most]
    ]
    return Table(header, rows)


def legend(found: Explanation) -> str:
    star = " A starred type is not the one that the quantiser was asked for."
    return (
        f"{count(len(found.tensors), 'tensor')} changed, and {found.unchanged_tensors:,} did not. "
        "A share is estimated from the gradient. “By swap” is the part of the divergence that "
        "went when the approved tensor was really put back."
    ) + (star if any(each.retyped for each in found.tensors) else "")


def recipe_summary(found: Explanation) -> str:
    if not (recipe := found.recipe):
        return ""
    if not recipe.raised:
        return f"The recipe for {recipe.tool} changes nothing: no blamed tensor fits the budget."
    return (
        f"The recipe for {recipe.tool} gives {count(len(recipe.raised), 'tensor')} more bits, for "
        f"{recipe.added_bytes / 1e6:,.1f} MB ({recipe.added_bytes / recipe.size_bytes:.1%}) more. "
        f"That should remove about {recipe.expected_gain:.0%} of the divergence that the weights "
        "cause. Gate the new file, and beside it a standard type of the same size."
    )


def pictures(found: Explanation) -> Iterator[Picture]:
    """For all languages together, and then for each."""
    if any(each.share for each in found.tensors):
        yield _picture("All languages", {each.name: each.share for each in found.tensors})
    for code in (each.language for each in found.languages if len(found.languages) > 1):
        if any((shares := {each.name: each.by_language[code] for each in found.tensors}).values()):
            yield _picture(language_name(code), shares)


def _picture(title: str, shares: Mapping[str, float]) -> Picture:
    stacks = {match[1] for name in shares if (match := LAYER.fullmatch(name))}
    rows: dict[tuple[str, int], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for name, share in shares.items():
        match = LAYER.fullmatch(name)
        place, kind = ((match[1], int(match[2])), match[3]) if match else (("", -1), name)
        # The experts of a layer are one kind, as are a matrix and its bias.
        kind = re.sub(r"^model\.|\.(weight|bias)$|(?<=experts)\.\d+", "", kind)
        rows[place][kind] += share
    labels = {
        place: f"{place[0] * (len(stacks) > 1)} {place[1]}".strip() if place[0] else NO_LAYER
        for place in sorted(rows)
    }
    kinds = dict.fromkeys(kind for place in labels for kind in sorted(rows[place]))
    return Picture(title, list(kinds), {labels[place]: dict(rows[place]) for place in labels})


def lines(found: Explanation) -> Iterator[str]:
    yield from (f"{found.model} against {found.baseline}", headline(found), "")
    yield from languages_table(found).as_text()
    if found.tensors:
        table = tensors_table(found, ROWS_PRINTED, by_language=len(found.languages) <= 4)
        yield from ("", *table.as_text(), "", legend(found))
    yield from (f"Note: {note}" for note in found.notes)
    if found.recipe:
        yield from ("", recipe_summary(found), *(f"  {step}" for step in found.recipe.steps))


def page(found: Explanation) -> str:
    return render_template(
        "explain.html",
        found=found,
        headline=headline(found),
        languages=languages_table(found),
        tensors=tensors_table(found, ROWS_ON_PAGE),
        legend=legend(found),
        pictures=list(pictures(found)),
        recipe_summary=recipe_summary(found),
        percent=percent,
    )
