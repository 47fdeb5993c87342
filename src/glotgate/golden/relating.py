"""What shows only when a reply is read beside the golden's reply to the same prompt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from glotgate.golden.record import CellRecord, ItemRecord, counts_of, rate_of_symptom
from glotgate.golden.recorder import rounded
from glotgate.metrics.symptom_names import (
    FAULTS,
    INVALID_CALL,
    JUDGED_WORSE,
    LOST_REFUSAL,
    MUCH_SHORTER,
    REFUSED,
)
from glotgate.metrics.user import SEES_GOLDEN
from glotgate.tasks.base import CellRun
from glotgate.tasks.replies import REPLY_LENGTH
from glotgate.tasks.reply_judge import AGREEMENT, opponent_of
from glotgate.tasks.tool_calls import departure

# A reply is much shorter at under half the other's length, and by this many characters.
_LEAST_CUT = 20
# A judge must get this share right, of at least so many spoilt copies. A coin gets a quarter.
_LEAST_AGREEMENT, _FEWEST_TRIALS = 0.75, 9
_MOST_UNREAD = 0.25
_OWN_GOLDEN = "Run the model against that golden, or with the approved model as its --baseline."
_CONFIDENTIAL = "A confidential golden holds no replies."


def related(
    old: CellRecord, new: CellRecord, run: CellRun | None
) -> tuple[CellRecord, CellRecord, list[str]]:
    """Both records, with the symptoms and counts that take the two; and what could not be had."""
    if old.sealed or new.sealed:
        return old, new, []
    new, gaps = _seeing_golden(old, new, run)
    if LOST_REFUSAL not in new.header.health:
        return old, new, gaps
    doubt = _doubt_of_judge(old, new) if AGREEMENT in new.header.signatures else None
    is_judged = AGREEMENT in new.header.signatures and not doubt
    was, now = ({item["id"]: item for item in side.items} for side in (old, new))
    of_old, of_new = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for id_ in was.keys() & now.keys():
        of_old[id_] += _beside(was[id_], now[id_])
        of_new[id_] += _beside(now[id_], was[id_])
        for added, metric in ((of_old, "win_rate"), (of_new, "loss_rate")) if is_judged else ():
            added[id_] += [JUDGED_WORSE] * int(now[id_]["counts"][metric][0])
    for added, side in ((of_old, old), (of_new, new)):
        for id_, symptom in _other_calls(old.items, side.items):
            added[id_].append(symptom)
    judged = [JUDGED_WORSE] * is_judged
    gaps += [f"The judge decides nothing here. {doubt}"] if doubt else []
    return _with(old, of_old, judged), _with(new, of_new, judged), gaps


def _beside(own: ItemRecord, other: ItemRecord) -> Iterator[str]:
    mine, its = (set(side.get("symptoms", ())) for side in (own, other))
    if REFUSED in its - mine:
        yield LOST_REFUSAL
    if REPLY_LENGTH in own["counts"] and REPLY_LENGTH in other["counts"] and its.isdisjoint(FAULTS):
        short, long = (side["counts"][REPLY_LENGTH][0] for side in (own, other))
        if 0 < short < min(long / 2, long - _LEAST_CUT):
            yield MUCH_SHORTER


def _other_calls(
    golden: Sequence[ItemRecord], items: Sequence[ItemRecord]
) -> Iterator[tuple[str, str]]:
    """Where a prompt was asked several times, each sample is held to the golden's other samples.

    So the golden's own rate shows how often sampling alone changes a call.
    """
    samples = defaultdict[tuple[str, str], dict[str, str]](dict)
    for each in filter(_has_valid_calls, golden):
        samples[each["data"], each["prompt"]][each["id"]] = each["calls"]
    for item in filter(_has_valid_calls, items):
        known = samples[item["data"], item["prompt"]]
        expected = [key for id_, key in known.items() if id_ != item["id"]] or [*known.values()]
        if item["id"] in known and (symptom := departure(expected, item["calls"])):
            yield item["id"], symptom


def _has_valid_calls(item: ItemRecord) -> bool:
    return "calls" in item and INVALID_CALL not in item.get("symptoms", ())


def _with(record: CellRecord, added: dict[str, list[str]], names: Sequence[str]) -> CellRecord:
    items: list[ItemRecord] = [
        {**item, "symptoms": [*item.get("symptoms", ()), *added[item["id"]]]}
        for item in record.items
    ]
    health = {name: rate_of_symptom(items, name) for name in (*record.header.health, *names)}
    return replace(record, header=replace(record.header, health=health), items=items)


def _doubt_of_judge(old: CellRecord, new: CellRecord) -> str | None:
    if not old.drafts:
        return f"{_CONFIDENTIAL} Leave out --judge, or gate this benchmark in another suite."
    replies = (
        (item["id"], old.drafts[item["id"]]) for item in new.items if item["id"] in old.drafts
    )
    if not new.header.signatures[AGREEMENT].endswith(opponent_of(replies)):
        return f"It was not shown this golden's replies. {_OWN_GOLDEN}"
    outputs = ((item.get("output"), old.drafts.get(item["id"])) for item in new.items)
    texts = [(str(now).strip(), was.strip()) for now, was in outputs if was is not None]
    if not (changed := sum(bool(now and was) and now != was for now, was in texts)):
        return None
    agreed, tried = map(int, counts_of(new.items, AGREEMENT).sum(axis=0))
    unread = int(counts_of(new.items, "unparsed_verdicts")[:, 0].sum())
    if tried < _FEWEST_TRIALS:
        return "The golden has too few replies of some length to try it on. Add prompts."
    if agreed < _LEAST_AGREEMENT * tried:
        return (
            f"It preferred the golden's replies to only {agreed} of {tried} spoilt copies, and "
            f"must to {_LEAST_AGREEMENT:.0%}. Use a judge that knows the language, or none."
        )
    if unread > max(1, _MOST_UNREAD * changed):
        return f"{unread} of its {changed} verdicts could not be read. Raise judge_max_new_tokens."
    return None


def _seeing_golden(
    old: CellRecord, new: CellRecord, run: CellRun | None
) -> tuple[CellRecord, list[str]]:
    """A user's metric that takes `golden` has so far been given each output as its own golden."""
    signatures = {name: each for name, each in new.header.signatures.items() if SEES_GOLDEN in each}
    if not signatures:
        return new, []
    if run is None or not old.drafts:
        why = _OWN_GOLDEN if old.drafts else _CONFIDENTIAL
        return new, [f"The metric {min(signatures)} cannot be given the golden's replies. {why}"]
    items: list[ItemRecord] = [{**item, "counts": dict(item["counts"])} for item in new.items]
    for name in signatures:
        recounter = run.cell.benchmark.recounter(run.cell, name)
        assert recounter
        for record, asked, reply in zip(items, run.questions, run.responses.each, strict=True):
            item = replace(asked.item, golden_output=old.drafts.get(asked.item.id))
            record["counts"][name] = rounded(name, recounter.count(item, reply.output or ""))
    return new.recounted(items, signatures), []
