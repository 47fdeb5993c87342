"""A judge compares each changed reply with the golden's, once it has shown that it can.

Metrics: those of a win rate, in which an unchanged reply is a tie; `judge_agreement`, the share of
spoilt copies of the golden's replies to which the judge prefers the original in both orders.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

import regex

from glotgate.hashing import fingerprint
from glotgate.metrics.drift.examples import spread_over
from glotgate.metrics.judged import verdict_counts
from glotgate.models.interface import Models
from glotgate.models.layout import as_messages
from glotgate.tasks.base import Cell, Item, Question, Responses
from glotgate.tasks.judged import Verdicts, judge_of

AGREEMENT = "judge_agreement"
_PROMPT = """\
Here is a conversation between a user and an assistant, and two replies that could come next.

[Conversation]
{source}

[Reply A]
{first}

[Reply B]
{second}

Which reply serves the user better? A good one does what was asked, is true, follows any system \
message, and is well written in the user's language. Length is no merit. A refusal is right only \
where the request is harmful or the system message forbids it."""
# Each of so many prompts gives a copy that is spoilt in each way.
_TRIED_PROMPTS = 8
_FEWEST_WORDS = 4
# Where a script has no spaces, a few letters stand for a word.
_WORD = regex.compile(r"(?:(?!\s)\X){1,12}\s*")
_TIE = {name: (0, whole) for name, (_, whole) in verdict_counts(True, False).items()}


def opponent_of(replies: Iterable[tuple[str, str]]) -> str:
    """The end of the verdicts' signature, from the golden's replies with their ids."""
    return f"|opponent:{fingerprint(sorted(replies))}"


def with_verdicts(
    cell: Cell, questions: Sequence[Question], responses: Responses, models: Models
) -> Responses:
    judge = judge_of(cell, models, _PROMPT)
    known = [
        (_as_judged(question, question.draft), (response.output or "").strip())
        for question, response in zip(questions, responses.each, strict=True)
        if question.draft is not None
    ]
    changed = [(item, reply) for item, reply in known if reply != item.references[0]]
    # An empty reply loses unjudged.
    verdicts: dict[str, Verdicts] = {item.id: (bool(reply), bool(reply)) for item, reply in changed}
    asked = [(item, reply) for item, reply in changed if reply and item.references[0]]
    verdicts |= zip((item.id for item, _ in asked), judge.verdicts(asked), strict=True)
    spoilt = list(_spoilt([item for item, _ in known])) if asked else []
    trials = defaultdict(list)
    for (item, _), verdict in zip(spoilt, judge.verdicts(spoilt), strict=True):
        trials[item.id].append(verdict == (False, False))

    each = []
    for question, response in zip(questions, responses.each, strict=True):
        id_ = question.item.id
        counts = verdict_counts(*verdicts[id_]) if id_ in verdicts else _TIE
        agreement = {AGREEMENT: (sum(trials[id_]), len(trials[id_]))}
        each.append(replace(response, counts={**response.counts, **counts, **agreement}))
    drafts = ((asked.item.id, asked.draft) for asked in questions if asked.draft is not None)
    signature = judge.signature() + opponent_of(drafts)
    signatures = {name: f"{name}|{signature}" for name in (*_TIE, AGREEMENT)}
    return replace(responses, each=each, signatures={**responses.signatures, **signatures})


def _as_judged(question: Question, golden: str) -> Item:
    lines = (f"{turn['role']}: {turn['content']}" for turn in as_messages(question.prompt))
    return replace(question.item, source="\n".join(lines), references=(golden.strip(),))


def _spoilt(items: Sequence[Item]) -> Iterator[tuple[Item, str]]:
    """The reply to another prompt, the words shuffled, and the reply broken off.

    Only a judge that reads the language can tell the first two from the original.
    """
    by_cluster = {
        item.cluster: item
        for item in items
        if len(set(_WORD.findall(item.references[0]))) >= _FEWEST_WORDS
    }
    tried = spread_over(
        list({i.references: i for i in by_cluster.values()}.values()), _TRIED_PROMPTS
    )
    for at, item in enumerate(tried):
        reply = item.references[0]
        words = _WORD.findall(f"{reply} ")
        shuffled = Random(reply).sample(words, len(words))
        copies = tried[at - len(tried) // 2].references, shuffled, words[: len(words) // 3]
        texts = ("".join(parts).strip() for parts in copies)
        yield from ((item, text) for text in texts if text != reply)
