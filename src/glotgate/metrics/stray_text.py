"""Words and sentences that stray from the script or the language of the text around them."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex

from glotgate.metrics.defects import without_code
from glotgate.metrics.drift import LanguageGuard, likeliest_language

# Every repeat is bounded, or cannot fail, so that reading stays linear.
_NOT_PROSE = regex.compile(
    r"""
      ```(?s:.*) | ^(?:\ {4}|\t) (?![\s*+•\d-]) .*            # code that is cut off, or indented
    | \$\$(?s:.{1,500}?)\$\$ | \$[^$\n]{1,200}\$ | \\\[(?s:.{1,500}?)\\\] | \\\(.{1,200}?\\\)
    | </?[A-Za-z][^<>\n]{0,200}> | \{[^{}\n]{0,200}\}
    | (?:https?://|www\.)\S+ | \(\d{4}\)\. .*                 # a link, or a cited title
    # Addresses, paths, handles and the names in programs.
    | (?<![!-~]) (?=[!-~]{0,100}?(?:[@\#\\_=]|\$[a-z]|[A-Za-z\d][./][A-Za-z])) [!-~]+
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# A gloss, a title or a word that is spoken of.
_SET_APART = regex.compile(
    r"""
      [(（][^()（）\n]{0,200}[)）] | \[[^\[\]\n]{0,200}\]
    | "[^"\n]{0,200}" | [“„«「『《‘][^“„«「『《‘\n]{0,200}?[”“»」』》’]
    | (?<!\w)'[^'\n]{0,60}'(?![A-Za-z]) | (?<!\*)\*[^*\s][^*\n]{0,100}\*(?!\*)
    """,
    regex.VERBOSE,
)
_WHOLLY_QUOTED = regex.compile(r"""\A\s*["“„«「]([^"“”„«»「」]*)["”“»」]\W*\Z""")
_NOT_LATIN = regex.compile(r"(?V1)[[\p{L}\p{M}]--[\p{Latin}\p{Common}\p{Inherited}]]+")
# Mathematics and units use these in any language.
_SYMBOLS = regex.compile(r"\p{Greek}{1,2}")
_LATIN_PHRASE = regex.compile(r"[\p{Latin}\d][\p{Latin}\p{Inherited}\d '’&:,+-]*")
_LATIN_WORD = regex.compile(r"(?<![\p{Latin}\d])\p{Latin}++(?!\d)")
_SENTENCE_END = regex.compile(r"\n|(?<=[.!?।۔።])\s|(?<=[。！？])")
# In letters. Shorter words are mostly units and abbreviations.
_SHORTEST_WORD = 4
_SHORTEST_SENTENCE = 30


# One output is read for several symptoms in turn.
@lru_cache(maxsize=4)
def prose_of(text: str) -> str:
    """Without code, formulas and addresses, which are in no language."""
    return str(_NOT_PROSE.sub(" ", without_code(text)))


def unquoted_prose_of(text: str) -> str:
    return str(_SET_APART.sub(" ", prose_of(_WHOLLY_QUOTED.sub(r"\1", text))))


def in_other_scripts(prose: str, own: "regex.Pattern[str]", given: str) -> list[str]:
    """Words in a script that is neither Latin, nor `own`, nor found in the `given` text."""
    runs = _NOT_LATIN.findall(own.sub(" ", prose))
    if not runs:
        return []
    known = {_script_of(letter) for letter in set(given) if letter.isalpha()}
    return [
        run
        for run in runs
        if not _SYMBOLS.fullmatch(run)
        if any(letter.isalpha() and _script_of(letter) not in known for letter in run)
    ]


def latin_words(prose: str, given: str) -> list[str]:
    """Common words in Latin letters, in lines of another script. A capital marks a name."""
    known = set(_LATIN_WORD.findall(given.casefold()))
    return [
        word
        for line in prose.split("\n")
        if _NOT_LATIN.search(line)
        for phrase in _LATIN_PHRASE.findall(line)
        if phrase.islower()
        for word in _LATIN_WORD.findall(phrase)
        # One letter over and over is a blank to fill in.
        if len(word) >= _SHORTEST_WORD and len(set(word)) > 1 and word not in known
    ]


def foreign_sentences(prose: str, guard: LanguageGuard, given: Sequence[str]) -> list[str]:
    """Those plainly in another language, of which the `given` texts have no sentence.

    There are none unless they stray from something: a good part must be in the right language.
    """
    sentences = [each for each in _SENTENCE_END.split(prose) if _is_sentence(each)]
    if len(sentences) < 2:
        return []
    foreign = {each: language for each in sentences if (language := guard.plainly_in(each))}
    if not foreign:
        return []
    rest = " ".join(each for each in sentences if each not in foreign)
    if 3 * len(rest) < sum(map(len, sentences)) or likeliest_language(rest) in foreign.values():
        return []
    allowed = set(map(likeliest_language, _SENTENCE_END.split("\n".join(given))))
    return [sentence for sentence, language in foreign.items() if language not in allowed]


def _is_sentence(text: str) -> bool:
    """Headings and options show no language. Bytes weigh dense scripts more fairly than letters."""
    return len(text.encode(errors="replace")) >= _SHORTEST_SENTENCE


def _script_of(letter: str) -> str:
    """The first word of its name, such as THAI or CJK."""
    return unicodedata.name(letter, "").partition(" ")[0]
