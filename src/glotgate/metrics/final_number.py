"""Reading a solution's answer: its marked number, or else its last.

The number may be in any script's digits, with any country's separators. math-verify is not used,
since it reads neither: 0.9.0 misread 50 of the 81 spellings in the tests.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal

import regex

from glotgate.errors import GlotgateError
from glotgate.metrics import announcing
from glotgate.metrics.base import Counter, Counts, Normalization
from glotgate.metrics.classification import hit
from glotgate.metrics.words import UNSPACED

# Every repeat is bounded or possessive, so that reading stays linear.
_THIN_SPACES = r"(?:(?:\\[!,;: ]|\\thinspace|~) {0,3}){1,4}"
_LATEX_SPACING = (
    # LaTeX ignores the spaces around its own spacing, as in 1,\! 250 and 1 \, 250.
    (regex.compile(r"(?<=\d) {0,3}\{([,.])\} {0,3}|\{([,.])\}"), r"\1\2"),
    (regex.compile(rf"(?<=\d) {{0,3}}([,.]) {{0,3}}{_THIN_SPACES}(?=\d{{3}})"), r"\1"),
    (regex.compile(r"\\!"), ""),
    (regex.compile(rf"(?<=\d) {{0,3}}{_THIN_SPACES}(?=\d{{3}})"), " "),
    (regex.compile(r"\\[,;: ]|\\(?:thinspace|q?quad) ?"), " "),
    # The power of a unit, as in m^2.
    (regex.compile(r"(?<=\p{L}\}?)\^(?:\d|\{\d\})"), ""),
)
_BRACED = r"\{(?:[^{}]|\{[^{}]{0,40}+\}){0,80}+\}"
_LATEX_FRACTION = re.compile(
    rf"(?:(?<![\d.,])(\d{{1,9}}) ?)?\\[dtc]?frac ?({_BRACED}|\d) ?({_BRACED}|\d)"
)
_OTHER_FRACTION = re.compile(
    r"(?<![\d.,/])(?:(\d{1,9}) ?)?([¼-¾⅐-⅞])|(?<![\d.,/])(\d{1,9}) (\d/\d\d?)(?![.,/]?\d)"
)
# Chinese and Japanese count in myriads: 7万5千 and 7万5000 are 75,000.
_MYRIADS = re.compile(r"(?<![\d.,])(\d{1,4}(?:\.\d{1,4})?) ?[万萬](?:(\d)千|(\d{2,4})(?!\d))?")
_NO_VALUE = "0/0"
_BOX = re.compile(
    r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,80}+\}){0,80}+\}){0,200}+)\}"
    r"|<answer>([^<]{0,200}+)</answer>"
)
_WORDS_IN_BOX = re.compile(r"\\text\w{0,2}\{[^{}]*+\}")
_DIGITS = r"[\d፩-፼](?:[\d፩-፼]|[.,/'’٫٬\p{Zs}](?=\d))*+"
_SIGNED = rf"[-−]?(?:\\?\p{{Sc}} ?)?-?\.?{_DIGITS}"
_NUMBER = regex.compile(_SIGNED)
# GSM8K's mark. With more words after the number, it is a Markdown heading.
_HASHES = regex.compile(
    rf"(?<!#)#### ?[ *]{{0,4}}({_SIGNED})(?: ?[\p{{L}}%]{{1,20}})?[.*$ \r]{{0,6}}$", regex.M
)
_CALCULATION = regex.compile(r" ?(?:\p{L}{1,20} )?(?:[-+−×÷*/=^] ?[$(]?\d|x ?\d|\\times|\\cdot)")
_HEDGE = regex.compile(r"[^\d\n]{1,12}(?=\d)")
_SHORT_ENDING = regex.compile(r"[^\w\n]*+(?:[\w\p{M}]++[^\w\n.。।]*+){0,2}(?:[.。।\n]|\Z)")
_STEP_NUMBER = regex.compile(r"[.)] +[*\p{L}]")

# Languages in which 2.125 can be a whole number, and 2,125 a little over two.
_DECIMAL_COMMA = re.compile(
    "afr|als|ary|aeb|arq|ast|azj|bel|bos|bul|cat|ces|dan|deu|ekk|ell|est|eus|fin|fra|fuv|glg|hrv|"
    "hun|hye|ind|isl|ita|jav|kab|kat|kaz|kea|kin|kir|lao|lin|lit|ltz|lua|lvs|mkd|nld|nno|nob|pol|"
    "por|ron|run|rus|sag|slk|slv|spa|srp|sun|swe|tat|tgk|tuk|tur|tzm|ukr|uzn|vie|wol"
)
_PLAIN_FORMS = (
    (regex.compile(r"\p{Cf}"), ""),
    (regex.compile(r"[\p{Zs}٬'’]"), " "),
    (regex.compile(r"[٫．]"), "."),
    (regex.compile(r"[−–－]"), "-"),
)
# `re`, not `regex`: its digits are exactly those that Decimal can read.
_NUMBER_PARTS = re.compile(
    r"""
      (?P<ethiopic> [፩-፼]+ )
    | (?P<fraction> \d{1,9} / \d{1,9} ) (?! [.,/]?\d )
    | (?P<whole>
          \d{1,3} (?P<mark> [,.\ ] ) \d{3} (?: (?P=mark) \d{3} )*  # 2,125  2.125  2 125
        | \d{1,2} (?: ,\d\d ){1,8} ,\d{3}                          # 2,76,000
      ) (?!\d) (?: (?!(?P=mark)) [.,] (?P<decimals> \d+ ) )?
    | (?P<plain>
          (?<!\d[.,]) \d+ [.,] \d+ (?! [.,]?\d )  # 1.8  1,8  but no date or list
        | (?<![^\s$(=*{-]) \.\d+                  # .5  but not Rs.5
        | \d+
      )
    """,
    re.VERBOSE,
)
# After a word or a number it is a hyphen or a subtraction: "ezingu-18", "20-18".
_MINUS = regex.compile(rf"(?:^|[^\p{{L}}\p{{M}}\d)%-]|(?!\d){UNSPACED})-\\?\p{{Sc}}?\Z")
_MINUS_REACH = len("x-\\$")


def final_number(text: str, language: str | None = None) -> Decimal | None:
    """The language settles only whether `2,125` or `2.125` is the whole number."""
    return next(iter(_readings(_answer_in(text), _uses_decimal_comma(language))), None)


def number_match_counter(language: str | None, normalize: Normalization) -> Counter:
    decimal_comma = _uses_decimal_comma(language)

    def answers(text: str) -> list[Decimal]:
        return _readings(_answer_in(text), decimal_comma)

    def count(output: str, references: Sequence[str]) -> Counts:
        wanted = {number for text in references for number in answers(text)}
        if not wanted:
            raise GlotgateError(
                "number_match needs a number in the reference. Add one, or use another metric."
            )
        return hit(not wanted.isdisjoint(answers(output)))

    return Counter(f"pick:marked|decimal:{'comma' if decimal_comma else 'point'}", count)


def _uses_decimal_comma(language: str | None) -> bool:
    return language is not None and bool(_DECIMAL_COMMA.fullmatch(language.split("_")[0]))


def _answer_in(text: str) -> str:
    """A text whose last number is the answer."""
    for pattern, plain in _LATEX_SPACING:
        text = pattern.sub(plain, text)
    text = _LATEX_FRACTION.sub(_latex_fraction, text)
    text = _OTHER_FRACTION.sub(_other_fraction, text.replace("⁄", "/"))
    text = _MYRIADS.sub(_myriads, text)
    # The first ends the solution. What follows is a problem that the model made up.
    if marked := _HASHES.search(text):
        return str(marked[1])
    boxed = [each for box in _BOX.finditer(text) if _NUMBER.search(each := box[1] or box[2] or "")]
    return _value_of_box(boxed[-1]) if boxed else next(_announced(text), text)


def _value_of_box(content: str) -> str:
    """Nothing, if it holds a formula or several numbers."""
    value = content.rpartition("=")[2]
    for text in (value, _WORDS_IN_BOX.sub(";", value)):
        if len(_NUMBER.findall(text)) == 1 and not re.search(r"\\sqrt|\\pi", text):
            return text
    return ""


def _announced(text: str) -> Iterator[str]:
    """The numbers that follow "the answer is" in some language, last first."""
    for number in reversed(list(_NUMBER.finditer(text))):
        lead, rest = announcing.before(text, number.start()), announcing.after(text, number.end())
        way = announcing.announcement(lead, of_choice=False)
        if not way:
            continue
        between = _HEDGE.match(rest)
        hedges = between and between[0].strip(" ,") and announcing.joins_list(between[0])
        if hedges or _CALCULATION.match(rest):
            return
        # "Answer:" also opens a whole solution, which may start with a number of its own.
        is_step = lead.rstrip(" *").endswith("\n") and _STEP_NUMBER.match(rest)
        is_last_line = len(rest) < announcing.REACH and not re.search(r"[\n=]|\. ", rest.rstrip())
        if not is_step and (way == "verb" or is_last_line or _SHORT_ENDING.match(rest)):
            # With what leads up to it, which tells a minus from a hyphen.
            yield text[max(number.start() - 1, 0) : number.end()]


def _latex_fraction(found: re.Match[str]) -> str:
    parts = (part.strip("{} ") for part in found.group(2, 3))
    above, below = (final_number(each) if _NUMBER.fullmatch(each) else None for each in parts)
    return _decimal(found[1], above, below)


def _other_fraction(found: re.Match[str]) -> str:
    """Such as ¾, 1½ and 1 1/2."""
    fraction = unicodedata.normalize("NFKC", found[2] or found[4])
    above, below = map(Decimal, re.split("[⁄/]", fraction))
    return _decimal(found[1] or found[3], above, below) if above < below else found[0]


def _myriads(found: re.Match[str]) -> str:
    return str(int(10_000 * Decimal(found[1])) + 1000 * int(found[2] or 0) + int(found[3] or 0))


def _decimal(whole: str | None, above: Decimal | None, below: Decimal | None) -> str:
    if above is None or not below:
        return _NO_VALUE
    # A whole number before an improper fraction multiplies it.
    if whole and not 0 < above < below:
        return _NO_VALUE
    written = f"{int(whole or 0) + above / below:f}"
    # More than three decimals, so that no language takes the point for a thousands mark.
    return f"{written}000" if "." in written else written


def _readings(text: str, decimal_comma: bool) -> list[Decimal]:
    """What the last number can mean, likeliest first."""
    for pattern, plain in _PLAIN_FORMS:
        text = pattern.sub(plain, text)
    found = list(_NUMBER_PARTS.finditer(text))
    if not found:
        return []
    last = found[-1]
    negative = _MINUS.search(text[: last.start()][-_MINUS_REACH:])
    return [value.copy_negate() if negative else value for value in _values(last, decimal_comma)]


def _values(number: re.Match[str], decimal_comma: bool) -> list[Decimal]:
    if number["ethiopic"]:
        return [Decimal(_ethiopic(number["ethiopic"]))]
    if number["fraction"]:
        above, below = map(Decimal, number["fraction"].split("/"))
        return [above / below] if below else []
    if number["plain"]:
        return [Decimal(number["plain"].replace(",", "."))]
    groups = re.split("[,. ]", number["whole"])
    grouped = Decimal(f"{''.join(groups)}.{number['decimals'] or ''}")
    if len(groups) > 2 or number["decimals"] or number["mark"] == " ":
        return [grouped]
    fractional = Decimal(".".join(groups))
    if fractional < 1:
        return [fractional]
    english, other = (grouped, fractional) if number["mark"] == "," else (fractional, grouped)
    # Models and data sets often keep the English marks in other languages, but not the reverse.
    return [other, english] if decimal_comma else [english]


def _ethiopic(numeral: str) -> int:
    """Signs for ones and tens add up; ፻ (100) and ፼ (10,000) multiply what stands before them."""
    myriads = hundreds = rest = 0
    for sign in numeral:
        if sign == "፼":
            myriads, hundreds, rest = (myriads + hundreds + rest or 1) * 10_000, 0, 0
        elif sign == "፻":
            hundreds, rest = (rest or 1) * 100, 0
        else:
            rest += int(unicodedata.numeric(sign))
    return myriads + hundreds + rest
