"""How chats are rendered, and where they end."""

from collections.abc import Iterable, Iterator

from rapidfuzz.distance import Prefix

from glotgate.models.declared import probes
from glotgate.models.declared.declaration import Declaration, EndTokens
from glotgate.models.declared.difference import Difference, shown

CHARACTERS_BEFORE, CHARACTERS_AFTER = 24, 40
# Texts of the probe chats, and what each is.
CONTENTS = {
    probes.QUESTION: "the user's message",
    probes.SYSTEM: "the system prompt",
    probes.REPLY: "the model's earlier reply",
    probes.PASSAGE: "part of the user's message",
    probes.TOOL: "the tools",
    probes.TOOL_RESULT: "the tool's result",
}


def chat_differences(old: Declaration, new: Declaration) -> Iterator[Difference]:
    if old.chats is None or new.chats is None:
        return
    was, now = old.chats.get(probes.ONE_QUESTION), new.chats.get(probes.ONE_QUESTION)
    if was and not (now and (probes.QUESTION in now or probes.QUESTION not in was)):
        how = (
            f"it renders {shown(now)}" if now else "it now fails" if new.chats else "there is none"
        )
        sentence = (
            f"The chat template is lost: one question was rendered as {shown(was)}, and {how}."
        )
        yield Difference("template", sentence, breaks=True)
    elif now and not old.chats:
        sentence = f"There was no chat template, and one question is now rendered as {shown(now)}."
        yield Difference("template", sentence, "chat")
    else:
        yield from _changes(_rendered(old, new), _rendered(new, old))


def _rendered(own: Declaration, other: Declaration) -> dict[str, str | None]:
    """Of the chats that both have. Some servers leave out a BOS that their tokenizer will add."""
    shows_all = all(probes.FINISHED in (each.chats or ()) for each in (own, other))
    bos = "" if shows_all else own.added_before or other.added_before or ""
    chats = (own.chats or {}).items()
    return {name: t and t.removeprefix(bos) for name, t in chats if name in (other.chats or ())}


def _changes(old: dict[str, str | None], new: dict[str, str | None]) -> Iterator[Difference]:
    changed = [(name, was, new[name]) for name, was in old.items() if was and was != new[name]]
    with_tools = {name for name, chat in probes.CHATS.items() if "tools" in chat}
    for name, was, now in changed:
        lost = [what for text, what in CONTENTS.items() if text in was and text not in (now or "")]
        # A template that printed no tools never served a chat with them.
        if lost and (probes.TOOL in was or name not in with_tools):
            does = f"leaves {lost[0]} out of" if now else "refuses"
            sentence = f"The chat template now {does} {name}{_parting(was, now) if now else ''}."
            yield Difference("template", sentence, "lost_tools" if name in with_tools else "none")
            return
    for name, was, now in changed:
        if now:
            sentence = f"The chat template renders {name} differently{_parting(was, now)}."
            yield Difference("template", sentence, "tools" if name in with_tools else "chat")
            return


def _parting(was: str, now: str) -> str:
    at = Prefix.similarity(was, now)
    # From the start of the control token in which they part, if they part in one.
    spans = (found.span() for text in (was, now) for found in probes.CONTROL_TOKEN.finditer(text))
    at = min((start for start, end in spans if start < at < end), default=at)
    before = was[max(0, at - CHARACTERS_BEFORE) : at]
    old, new = (text[at : at + CHARACTERS_AFTER] for text in (was, now))
    return (
        f": {f'after {shown(before)}' if before else 'at the start'} came "
        f"{shown(old) if old else 'nothing'}, and now comes {shown(new) if new else 'nothing'}"
    )


def end_token_differences(old: Declaration, new: Declaration) -> Iterator[Difference]:
    was, now = old.end_tokens, new.end_tokens
    if was is None or now is None:
        return
    both = f"stopped on {_listed(was.declared)}, and now stops on {_listed(now.declared)}"
    old_close, new_close = _close_of_turn(old), _close_of_turn(new)
    # A server names only one of those that it stops on.
    lost = [] if now.by_name is None else [t for t in was.declared if t not in _stops(now)]
    if (old.format, new.format) == ("transformers", "gguf"):
        # GGUF has no list of end tokens, so no conversion keeps those that end nothing.
        lost = [token for token in lost if token in old_close or token == was.eos_token]
    is_replaced = old_close != new_close and _ends(new_close, now)
    if lost and not is_replaced:
        sentence = f"The end token {_listed(lost)} is lost: the model {both}."
        yield Difference("end_tokens", sentence, breaks=True)
    elif any(token in old_close for token in was.declared) and _runs_on(new, new_close):
        sentence = (
            f"The chat template now ends a turn with {shown(new_close)}, which is no end token: "
            f"the model stops on {_listed(now.declared)}."
        )
        yield Difference("end_tokens", sentence, breaks=True)
    elif lost or _are_others(was, now, same_format=old.format == new.format):
        yield Difference("end_tokens", f"The end tokens differ: the model {both}.", "chat")
    elif old.format == new.format and was.eos_token != now.eos_token:
        sentence = (
            f"The tokenizer's end token, `eos_token`, was {shown(was.eos_token)}, and is now "
            f"{shown(now.eos_token)}. Servers and conversions go by it."
        )
        yield Difference("end_tokens", sentence, "chat")


def _are_others(was: EndTokens, now: EndTokens, *, same_format: bool) -> bool:
    if same_format:
        return not {*now.declared} <= {*was.declared}
    if was.by_name is None:
        return False
    return not {*now.declared} <= {*_stops(was), was.eos_token}


def _stops(tokens: EndTokens) -> set[str]:
    return {*tokens.declared, *(tokens.by_name or ())}


def _ends(close: str, tokens: EndTokens) -> bool:
    return any(token in close for token in _stops(tokens))


def _runs_on(declared: Declaration, close: str) -> bool:
    """Whether the template closes a turn with control tokens, none of which ends the reply."""
    tokens = declared.end_tokens
    if not (declared.chats and tokens and tokens.by_name is not None):
        return False
    return bool(probes.CONTROL_TOKEN.search(close)) and not _ends(close, tokens)


def _close_of_turn(declared: Declaration) -> str:
    """What the template puts after a reply; without a template, the tokenizer's end of text."""
    finished = (declared.chats or {}).get(probes.FINISHED) or ""
    _, found, after = finished.rpartition(probes.REPLY)
    eos = declared.end_tokens.eos_token if declared.end_tokens else None
    return (after.strip() if found else "") or eos or ""


def _listed(tokens: Iterable[str]) -> str:
    return " and ".join(map(shown, tokens)) or "no token"
