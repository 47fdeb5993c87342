"""What a sound model never writes: broken characters, control tokens and invented turns.

Each function gives what it found, so that what an item's own texts hold can be excused.
"""

import re
from collections import Counter
from collections.abc import Collection

import regex

# Every repeat is bounded, or cannot fail, so that reading stays linear.
_CODE = re.compile(r"```(?s:.*?)```|`[^`\n]{1,200}`")
_NO_CHARACTER = re.compile(r"[\ufffd\ud800-\udfff\x00-\x08\x0e-\x1a\x7f-\x84\x86-\x9f]")
# Bytes that are spelt out, and tokenizers' own signs for a space.
_UNDECODED = regex.compile(
    r"<0x[0-9A-Fa-f]{2}>|\[UNK_BYTE_|\\x[c-fC-F][0-9a-fA-F]\\x[89abAB]|▁(?=\p{L})|(?<=\p{Ll})Ġ"
)
_MISREAD = "UTF-8 read in another encoding"
_CONTROL_TOKEN = re.compile(
    r"""
      <[|｜] [^\W\d] [\w▁/:.-]{0,40} (?: [|｜]?> | [|｜]?\Z )
    | <? (?<!\w) \w{1,40} [|｜]> | \[\| \w{1,40} \|\]
    | </? (?: \w{1,20}: )?
      (?: s | (?i: pad | unk | [be]os | mask | sep | cls | eo[adhmpt] ) (?: _TOKEN )? | endoftext
        | (?:start|end|begin)_of_\w{1,20} | im_(?:start|end) | tool_calls?
        | (?:unused|extra_id_|reserved_|SPECIAL_)\d{1,5} ) >
    | \[/? (?: INST | SYSTEM_PROMPT | THINK | TOOL_CALLS ) \]
    | \[/? (?: PAD | UNK | CLS | SEP | g?MASK | [BE]OS ) \]
    | <</?SYS>> | \[e~\[ | \]~!?b[\[\]]
    | [<◁]/? [\w:]{0,20}? (?i: think | thought | reasoning | scratchpad ) [\w:]{0,20} [>▷]
    """,
    re.VERBOSE,
)
_OF_TOOL_CALL = re.compile("tool|function|python_tag|call|arg", re.IGNORECASE)
_PLAIN_WORD = re.compile(r"[^\W_]*")

_ROLES = ("user", "human", "assistant")
# Model-written. In these languages one such label alone is ordinary, as in a form.
_USER_ELSEWHERE = re.compile(
    "utilisateur|usuario|usuário|benutzer|utente|pengguna|mtumiaji|người dùng|пользователь|"
    "المستخدم|کاربر|उपयोगकर्ता|ব্যবহারকারী|ผู้ใช้|用户|用戶|ユーザー|사용자"
)
_QUESTION = ("q", "question", "instruction")
_LABEL = regex.compile(
    r"^[ \t#*]{0,8}(\p{L}[\p{L}\p{M}\p{N} '-]{0,60}?)[ *]{0,4}[:：]", regex.MULTILINE
)
# A template's own header of a turn, or what is left of it once special tokens are stripped.
_HEADER = re.compile(
    r"""
      (?: ^ | (?<=[^\w\s/-]) ) (user|assistant) \r?\n
    | [<\[]\|? (?: im_start\|> | start_of_turn> | start_header_id\|> | start\|> | turn> | ｜ )?
      ((?i: user | assistant | model )) (?: [|｜][>\]] | <\| | \n )
    | \[(INST)\]
    | (?<!\w) (USER|ASSISTANT) :                # Vicuna's, which need not open a line
    | ^ \#\#\#\ (Instruction) : [ \t]* \r?\n    # Alpaca's
    """,
    re.VERBOSE | re.MULTILINE,
)
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def without_code(text: str) -> str:
    return _CODE.sub(" ", text)


def broken_characters(text: str, cut_off: bool = False) -> set[str]:
    """The token budget can end a text inside a character, which is no fault."""
    from ftfy import fix_encoding

    if cut_off:
        text = text.rstrip().rstrip("\ufffd")
    undecoded = _UNDECODED.findall(_CONTROL_TOKEN.sub(" ", without_code(text)))
    found = {*_NO_CHARACTER.findall(text), *undecoded}
    if any(fix_encoding(line) != line for line in text.split("\n") if not line.isascii()):
        found.add(_MISREAD)
    return found


class ControlTokens:
    """Finds a tokenizer's special tokens, and whatever is shaped like one."""

    def __init__(self, declared: Collection[str], calls_tools: bool) -> None:
        self._calls_tools = calls_tools
        self._unusual = [
            token
            for token in map(str.strip, declared)
            # Some tokenizers list white space, words or punctuation among their special tokens.
            if _LETTER_OR_DIGIT.search(token) and not _PLAIN_WORD.fullmatch(token)
            if not _CONTROL_TOKEN.fullmatch(token)
        ]

    def find(self, text: str) -> set[str]:
        found = {*_CONTROL_TOKEN.findall(text), *(each for each in self._unusual if each in text)}
        return {token for token in found if not (self._calls_tools and _OF_TOOL_CALL.search(token))}


def later_turns(text: str, prompt: str, has_reference: bool, given: str) -> set[str]:
    """The labels of the turns that follow a reply's own. `prompt` is that of a chat.

    A label that the `given` text mentions was asked for, as in a dialogue to write or translate.
    """
    text = without_code(text)
    start = text.find("\n", len(text) - len(text.lstrip()))
    labels = Counter(map(_folded, _LABEL.findall(text, pos=start))) if start >= 0 else Counter()
    # An example of the task, made up and then answered, opens as the prompt does.
    repeated = {*map(_folded, _LABEL.findall(prompt)), *(_QUESTION if has_reference else ())}
    found = {
        label
        for label, times in labels.items()
        if label in _ROLES
        or (times > 1 and (label in repeated or _USER_ELSEWHERE.fullmatch(label)))
    }
    first = _LETTER_OR_DIGIT.search(text)
    headers = _HEADER.finditer(text, first.end()) if first else ()
    found |= {_folded("".join(header.groups(""))) for header in headers}
    given = given.casefold()
    return {label for label in found if not _mentions(given, label)}


def _mentions(text: str, label: str) -> bool:
    return bool(re.search(rf"(?<![a-z]){re.escape(label)}(?![a-z])", text))


def _folded(label: str) -> str:
    return label.strip().casefold()
