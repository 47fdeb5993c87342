"""Refusing a user's text that no score would say anything about: damaged, or too long."""

import re
from collections.abc import Sequence

from glotgate.data.json_values import texts_in
from glotgate.data.rows import DataRow
from glotgate.data.scripts import in_another_script, letters_of
from glotgate.errors import GlotgateError

# In characters. The time to score an answer grows with the square of its length.
MOST_SCORED, MOST_SHOWN = 50_000, 1_000_000
# Excel's plain "CSV" writes ? for each letter that the computer's code page lacks.
_LOST_WORD = re.compile(r"(?<![\w?])\?{2,}+")
_LOST_LETTER = re.compile(r"(?<=[^\W\d])\?++[a-zà-ÿ]++(?![=_])")
_BROKEN = re.compile("[\0\ufffd\ud800-\udfff]")
# So many texts show whether a whole file is garbled.
_SAMPLE = 200
_REMEDY = "Save the original again as UTF-8 (in Excel, as CSV UTF-8 or XLSX)"


def require_sound(
    rows: Sequence[DataRow], field: str, language: str, most: int, *, may_be_broken: bool = False
) -> None:
    """`may_be_broken` lets U+FFFD stand, as it may in a text that is to be corrected."""
    filled = [(row, text) for row in rows if (text := _all_text(row, field))]
    for row, text in filled:
        if len(text) > most:
            raise row.error(field, f"has {len(text):,} characters, and at most {most:,} are read")
        if not may_be_broken and (broken := _BROKEN.search(text)):
            raise row.error(field, f"holds U+{ord(broken[0]):04X}, a sign of damage. {_REMEDY}")
    if not may_be_broken and (garbled := _garbled(filled[:_SAMPLE])):
        problem = "is garbled, as UTF-8 is when it is opened in another encoding and saved"
        raise garbled.error(field, f"{problem}. {_REMEDY}")
    if lost := _with_lost_letters([text for _, text in filled], language.partition("_")[2]):
        row = next(row for row, text in filled if text == lost[0])
        raise row.error(field, f"has ? where letters were lost in saving it. {_REMEDY}")


def require_script(rows: Sequence[DataRow], fields: Sequence[str], language: str) -> None:
    """A row may be only a name or a number, but most must have a letter of the script."""
    foreign = [
        row for row in rows if in_another_script([_all_text(row, f) for f in fields], language)
    ]
    if 2 * len(foreign) > len(rows):
        columns = dict.fromkeys(map(foreign[0].origin_of, fields))
        raise GlotgateError(
            f"{foreign[0].path}: {len(foreign):,} of {len(rows):,} rows, from {foreign[0].unit} "
            f"{foreign[0].line} on, have no letter of the script of {language} in "
            f"{' or '.join(map(repr, columns))}. Check the columns. If the text is meant to be in "
            f"another script, name it in the language's code, as in {language[:3]}_Latn."
        )


def _garbled(filled: Sequence[tuple[DataRow, str]]) -> DataRow | None:
    """The first of many such rows. Real text has a few, as FLORES-200's Indonesian does."""
    accented = [(row, text) for row, text in filled if not text.isascii()]
    if not accented:
        return None
    from ftfy.badness import is_bad

    garbled = [row for row, text in accented if is_bad(text[:1000])]
    return garbled[0] if len(garbled) > max(len(accented) / 2, len(filled) / 5) else None


def _with_lost_letters(texts: Sequence[str], script: str) -> list[str]:
    """People also type ???, so one mark alone proves nothing."""
    letters = None if script == "Latn" else letters_of(script)
    bare = [text for text in texts if not (letters and letters.search(text))]
    marked = [text for text in bare if _LOST_WORD.search(text)]
    only_marks = [text for text in marked if not any(map(str.isalpha, text))]
    if 2 * len(marked if letters else only_marks) > len(texts):
        return marked
    if letters:
        return [text for text in only_marks if "?? ??" in text or len(bare) == len(texts)]
    holed = [text for text in texts if _LOST_LETTER.search(text)]
    return holed if len(holed) >= max(2, len(texts) / 10) else []


def _all_text(row: DataRow, field: str) -> str:
    return " ".join(texts_in(row.get(field))).strip()
