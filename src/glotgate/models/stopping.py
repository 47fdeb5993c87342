"""Finding the answer in generated text: after any thinking block, before any stop string."""

import re
from typing import NamedTuple

from glotgate.models.interface import Decoding, Prompt


class Markers(NamedTuple):
    """How one family of models sets its thinking apart."""

    opening: str
    closing: str
    # A block with no thought in it, as templates write one when thinking is turned off.
    empty: str = ""
    # For a model whose every message has a channel: how a prompt ends, and what ends an answer.
    header: str = ""
    endings: tuple[str, ...] = ()
    # Patterns: other spellings of `closing`; and what is left of both without special tokens.
    also_closing: str = ""
    stripped_opening: str = ""
    stripped_closing: str = ""


MARKERS = (
    Markers("<think>", "</think>", empty="<think>\n\n</think>\n\n"),
    Markers("<thinking>", "</thinking>"),
    Markers("[THINK]", "[/THINK]"),
    # Gemma 4. Once stripped, nothing shows where the thought ends, so there is no answer.
    Markers("<|channel>thought", "<channel|>", stripped_opening=r"thought\n(?=\s*\S)"),
    # gpt-oss's harmony format, in which all channels but the final one are thinking.
    Markers(
        "<|channel|>",
        "<|channel|>final<|message|>",
        header="<|start|>assistant",
        endings=("<|return|>", "<|end|>"),
        also_closing=r"<\|channel\|>final ?<\|constrain\|>\w{1,20}<\|message\|>",
        stripped_opening=r"analysis(?=[A-Z]|(?s:.*?)assistantfinal)",
        stripped_closing="assistantfinal",
    ),
)
# The blocks that a template may open, and leave to the model to close.
THINKING_TAGS = {each.opening: each.closing for each in MARKERS if not each.header}
# The template settings that turn thinking off, in the families that have one.
THINKING_OFF: dict[str, bool | int] = {
    "enable_thinking": False,
    "thinking": False,
    "thinking_budget": 0,
}
# A budget of tokens that is no larger, as every built-in one, would often end inside a thought.
NO_ROOM_TO_THINK = 2048
# Any other tag that names a thought, such as <seed:think> or <|begin_of_thought|>.
_OTHER_TAG = re.compile(
    r"([<◁]\|?)(?![\w:.-]{0,40}(?<![a-z])end(?![a-z]))"
    r"([\w:.-]{0,40}(?:think|thought|reasoning)[\w:.-]{0,60}\|?[>▷])",
    re.IGNORECASE,
)
_ENDS = {"begin": "end", "start": "end", "BEGIN": "END", "START": "END"}
_SPACE = re.compile(r"\s*")


class Reading(NamedTuple):
    answer: str
    stopped: bool
    # Whether the text ends inside a thinking block.
    thinking: bool = False


def read_answer(prompt: str, generated: str, decoding: Decoding) -> Reading:
    """The answer so far. A thinking block that has not closed means that there is none."""
    answer = _after_thinking(_left_open(prompt), generated)
    if answer is None:
        return Reading("", stopped=False, thinking=True)
    start = len(answer) - len(answer.lstrip()) if decoding.skip_leading_space else 0
    stops = [at for stop in decoding.stop if (at := answer.find(stop, start)) >= 0]
    return Reading(answer[: min(stops, default=len(answer))], stopped=bool(stops))


def may_think(prompt: Prompt, decoding: Decoding) -> bool:
    """Whether thinking is left to the template. If not, the model is asked for its answer alone."""
    named = {name for name, _ in prompt.template_kwargs} & {*THINKING_OFF, "reasoning_effort"}
    return bool(named) or decoding.max_new_tokens > NO_ROOM_TO_THINK


def past_thinking(prompt: str) -> str:
    """What must follow `prompt` for the next token to be the answer's first. Mostly nothing."""
    if markers := _left_open(prompt):
        begun = prompt[prompt.rindex(markers.opening) :]
        if begun != markers.opening and markers.empty.startswith(begun):
            return markers.empty.removeprefix(begun)
        return markers.closing
    return next((m.closing for m in MARKERS if m.header and prompt.endswith(m.header)), "")


def empty_thought_for(template: str, reply_header: str) -> str:
    """An empty thought in the tags that a template's source knows, unless the header holds one."""
    others = (_opened_at(tag[0], 0) for tag in _OTHER_TAG.finditer(template))
    for markers in filter(None, [*MARKERS, *others]):
        if not markers.header and markers.closing in template:
            thought = markers.empty or markers.opening + markers.closing
            return "" if markers.closing in reply_header else thought
    return ""


def _left_open(prompt: str) -> Markers | None:
    """Some chat templates open the block themselves."""
    ending = prompt.rstrip()
    markers = _opened_at(ending, max(0, *map(ending.rfind, "<[◁")))
    return markers if markers and ending.endswith(markers.opening) else None


def _after_thinking(left_open: Markers | None, text: str) -> str | None:
    markers = left_open or _opened_at(text, _past_space(text, 0))
    if markers is None:
        return _after_stripped_thinking(text)
    at, endings = 0, markers.endings
    while markers:
        closings = filter(None, [re.escape(markers.closing), markers.also_closing])
        if not (closed := re.compile("|".join(closings)).search(text, at)):
            return None
        at = _past_space(text, closed.end())
        markers = _opened_at(text, at)
    ends = [end for ending in endings if (end := text.find(ending, at)) >= 0]
    return text[at : min(ends, default=len(text))]


def _after_stripped_thinking(text: str) -> str | None:
    for markers in MARKERS:
        if markers.stripped_opening and re.match(markers.stripped_opening, text):
            closed = markers.stripped_closing and re.search(markers.stripped_closing, text)
            return text[closed.end() :].lstrip() if closed else None
    return text


def _opened_at(text: str, at: int) -> Markers | None:
    known = next((markers for markers in MARKERS if text.startswith(markers.opening, at)), None)
    if known or not (tag := _OTHER_TAG.match(text, at)):
        return known
    closing = re.sub("|".join(_ENDS), lambda word: _ENDS[word[0]], tag[0])
    return Markers(tag[0], closing if closing != tag[0] else f"{tag[1]}/{tag[2]}")


def _past_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
