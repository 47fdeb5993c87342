"""The texts and chats by which two artefacts' behaviour is compared. All are model-written.

`probes.tsv` has a line for each script and for some languages. A line may change freely, since
only the texts that two declarations share are compared.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import regex

from glotgate.models.chat_template import ChatTemplate
from glotgate.models.declared.declaration import Tokenising

# Digits, white space, punctuation and marks, which all languages share.
COMMON = (
    *("1234567", "3.14159", "2024-07-26", "No. 12 of 1,250,000", "१९४७", "٢٠٢٤", "１９９８"),
    *("one two", "one  two    three", "one\ttwo", "one\ntwo", "one.\n\nTwo", "one \r\n two"),
    *("one\u00a0two", "one\u200btwo", "I'll", "DON'T", "l’eau", "CamelCase", "(“yes”)?!", "$x_1"),
    *("café", "cafe\u0301", "ﬁ²½", "👍🏽", "слово", "كَلِمَة", "शब्दों", "คำว่า", "词语。"),
    *("می\u200cروم", "ශ්\u200dරී"),
)
# What the control tokens of chat templates look like.
CONTROL_TOKEN = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{3,40}\]")
LETTERS_OF_OTHER_SCRIPTS = 48

SYSTEM, QUESTION, REPLY = "Answer briefly.", "Où est Ọ̀yọ́?", "It lies north of Ibadan."
TOOL, TOOL_RESULT = "get_weather", "31 degrees"
# A template may escape it, or cut it short.
PASSAGE = "If <b>a</b> & 'b' are \"\\n\", count: " + " ".join(map(str, range(300)))
_ASKED = {"role": "user", "content": QUESTION}
_ANSWERED = {"role": "assistant", "content": REPLY}
_SMALL_TALK = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "Yes."}]
_CALL = {"name": TOOL, "arguments": {"town": "Oyo"}}
_PARAMETERS = {
    "type": "object",
    "properties": {"town": {"type": "string", "description": "The town's name."}},
    "required": ["town"],
}
_FUNCTION = {"name": TOOL, "description": "Today's weather.", "parameters": _PARAMETERS}
_TOOLS = [{"type": "function", "function": _FUNCTION}]
ONE_QUESTION, FINISHED, LONG = "a chat of one question", "a finished chat", "a long chat"
WITH_TOOLS, WITH_A_CALL = "a chat with tools", "a chat with a tool's result"
# By a name that fits in a sentence: the arguments of `apply_chat_template`.
CHATS: dict[str, dict[str, Any]] = {
    ONE_QUESTION: {"messages": [_ASKED]},
    "a chat with a system prompt": {"messages": [{"role": "system", "content": SYSTEM}, _ASKED]},
    "a chat of several turns": {
        "messages": [_ASKED, _ANSWERED, {"role": "user", "content": " And how far?\n"}]
    },
    FINISHED: {"messages": [_ASKED, _ANSWERED], "add_generation_prompt": False},
    "a chat with thinking turned off": {"messages": [_ASKED], "enable_thinking": False},
    WITH_TOOLS: {"messages": [_ASKED], "tools": _TOOLS},
    WITH_A_CALL: {
        "messages": [
            _ASKED,
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"id": "call12345", "type": "function", "function": _CALL}],
            },
            {"role": "tool", "tool_call_id": "call12345", "name": TOOL, "content": TOOL_RESULT},
        ],
        "tools": _TOOLS,
    },
    LONG: {"messages": [_ASKED, _ANSWERED, *_SMALL_TALK * 5, {"role": "user", "content": PASSAGE}]},
}
# Those that any server renders as it is given them: messages and no more, within any window.
PLAIN_CHATS = {
    name: chat for name, chat in CHATS.items() if set(chat) == {"messages"} and name != LONG
}

# A text's token ids, and what they decode to.
RoundTrip = tuple[Sequence[int], str]


def texts_in(language: str) -> list[str]:
    """Words, and then each with the next, since most tokens begin with a space."""
    script = language.partition("_")[2]
    words = (_lines().get(language) or _lines().get(script) or _letters(script)).split()
    return list(dict.fromkeys([*words, *map(" ".join, pairwise(words))]))


def texts_for(languages: Iterable[str], chats: Mapping[str, str | None] | None) -> list[str]:
    controls = CONTROL_TOKEN.findall("".join(filter(None, (chats or {}).values())))
    own = (text for language in sorted(languages) for text in texts_in(language))
    return list(dict.fromkeys([*COMMON, *controls, *own]))


def tokenising(texts: Sequence[str], found: Iterable[RoundTrip]) -> Tokenising:
    tokens, read_back = {}, {}
    for text, (ids, decoded) in zip(texts, found, strict=True):
        tokens[text] = " ".join(map(str, ids))
        # SentencePiece puts a space before a text, and some decoders leave out control tokens.
        if composed(decoded).strip() != composed(text) and not CONTROL_TOKEN.fullmatch(text):
            read_back[text] = decoded.strip()
    return Tokenising(tokens=tokens, read_back=read_back)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def rendered_chats(template: ChatTemplate) -> dict[str, str | None]:
    chats = CHATS if template.source else {}
    asking: dict[str, Any] = {"add_generation_prompt": True}
    return {name: template.attempt(**asking | chat) for name, chat in chats.items()}


@cache
def _lines() -> dict[str, str]:
    rows = Path(__file__).with_suffix(".tsv").read_text(encoding="utf-8").splitlines()
    return dict(row.split("\t") for row in rows)


@cache
def _letters(script: str) -> str:
    """For a script that has no line: its first letters and marks, four to a word."""
    try:
        pattern = regex.compile(rf"(?=[\p{{L}}\p{{M}}])\p{{Script={script}}}")
    except regex.error:
        return ""
    found = pattern.findall("".join(map(chr, range(0x20000))))[:LETTERS_OF_OTHER_SCRIPTS]
    return " ".join(re.findall(".{1,4}", "".join(found)))
