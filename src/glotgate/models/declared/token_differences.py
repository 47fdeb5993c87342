"""How text becomes tokens, and tokens text."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from glotgate.data.languages import language
from glotgate.models.declared import probes
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.difference import Difference, shown

IDS_SHOWN = 8
REMEDIES = {
    "truncation.max_length": ("cuts every text at", "no_truncation"),
    "padding.length": ("pads every text to", "no_padding"),
}


class Reading(NamedTuple):
    ids: str
    # None where the text comes back whole.
    read_back: str | None
    # Whether only programs that follow tokenizer.json read it so.
    in_file: bool


def token_differences(
    old: Declaration, new: Declaration, languages: Collection[str]
) -> Iterator[Difference]:
    yield from _fixed_lengths(old, new)
    for side, name, was, now in [
        ("begins", "BOS", old.added_before, new.added_before),
        ("ends", "EOS", old.added_after, new.added_after),
    ]:
        if was is not None and now is not None and was != now:
            sentence = (
                f"The tokenizer now {side} every text with {shown(now) if now else f'no {name}'}, "
                f"where it put {f'the {name} {shown(was)}' if was else f'no {name}'}."
            )
            yield Difference(f"tokenizer.{name.lower()}", sentence, "any")
    splits = list(_splits(old, new, languages))
    yield from splits
    are_comparable = old.format == new.format and old.vocabulary and new.vocabulary
    if not splits and are_comparable and old.vocabulary != new.vocabulary:
        sentence = (
            "The tokenizer's vocabulary has other tokens or ids: its fingerprint was "
            f"{old.vocabulary}, and is now {new.vocabulary}."
        )
        yield Difference("tokenizer", sentence, "likelihood")


def _fixed_lengths(old: Declaration, new: Declaration) -> Iterator[Difference]:
    for key, length in (new.fixed_lengths or {}).items():
        if length != (was := (old.fixed_lengths or {}).get(key)):
            does, method = REMEDIES[key]
            sentence = (
                f"The tokenizer {does} {length:,} tokens: `{key}` in tokenizer.json was "
                f"{shown(was)}, and is now {length:,}. Before you save it, call "
                f"`tokenizer.backend_tokenizer.{method}()`."
            )
            yield Difference(f"tokenizer.{key}", sentence, breaks=True)


def _splits(old: Declaration, new: Declaration, languages: Collection[str]) -> Iterator[Difference]:
    if not (old.tokenizer and new.tokenizer):
        return
    shared = [text for text in old.tokenizer.tokens if text in new.tokenizer.tokens]
    if old.format != new.format:
        # llama.cpp never composes characters, so no conversion could keep a tokenizer that does.
        shared = [text for text in shared if probes.composed(text) == text]
    in_languages = [
        _first(old, new, [text for text in probes.texts_in(code) if text in shared], code)
        for code in sorted(languages)
    ]
    yield from filter(None, in_languages)
    common = [t for t in shared if t in probes.COMMON or probes.CONTROL_TOKEN.fullmatch(t)]
    found = _first(old, new, common, None)
    if found and not any(each and each.breaks >= found.breaks for each in in_languages):
        yield found


def _first(
    old: Declaration, new: Declaration, texts: Sequence[str], code: str | None
) -> Difference | None:
    """The first text that is no longer read back, or else the first that is split otherwise."""
    changes = [(text, *change) for text in texts if (change := _change(old, new, text))]
    if not changes:
        return None
    harmed = [
        each for each in changes if each[1].read_back is None and each[2].read_back is not None
    ]
    text, was, now = (harmed or changes)[0]
    subject = "tokenizer.json" if now.in_file else "The tokenizer"
    what = f"{language(code).name} ({code})" if code else "text"
    id_ = f"tokenizer.{code}" if code else "tokenizer"
    split = f"{shown(text)} was {_tokens(was.ids)}, and is now {_tokens(now.ids)}"
    if harmed:
        split = shown(text) + " is split as before" if was.ids == now.ids else split
        sentence = (
            f"{subject} no longer gives {what} back: {split}, read as {shown(now.read_back)}."
        )
        return Difference(id_, sentence, breaks=True)
    sentence = f"{subject} splits {what} differently: {split}."
    # The cells run on the tokenizer as transformers builds it.
    unseen = all(each.in_file for *_, each in changes)
    return Difference(id_, sentence, "none" if unseen else "likelihood", code)


def _change(old: Declaration, new: Declaration, text: str) -> tuple[Reading, Reading] | None:
    was, now = _readings(old, text), _readings(new, text)
    strange = [each for each in now if not any(_agrees(it, each) for it in was)]
    # With no file to compare with, one of the candidate's readings must agree. Otherwise all.
    if not strange or (old.tokenizer_file is None and len(strange) < len(now)):
        return None
    return was[-1 if strange[0].in_file else 0], strange[0]


def _agrees(was: Reading, now: Reading) -> bool:
    return was.ids == now.ids and (was.read_back is not None or now.read_back is None)


def _readings(declared: Declaration, text: str) -> list[Reading]:
    return [
        Reading(each.tokens[text], each.read_back.get(text), each is declared.tokenizer_file)
        for each in (declared.tokenizer, declared.tokenizer_file)
        if each and text in each.tokens
    ]


def _tokens(ids: str) -> str:
    listed = ids.split()
    first = " ".join(listed[:IDS_SHOWN]) + (" …" if len(listed) > IDS_SHOWN else "")
    return f"{len(listed)} token{'s' * (len(listed) != 1)} [{first}]"
