"""Rebuild the language profiles that glotgate ships: python -m bench.build_profiles DATA

DATA is searched for the files of FLORES-200's `dev` split, such as `ary_Arab.dev`.
It needs the [dev] extra.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glotgate.metrics.drift.ngrams import (
    BUCKETS,
    LONG_PARTS,
    NOTHING,
    PART_BUCKETS,
    WHOLE,
    Floats,
    runs_of,
    words_of,
)
from glotgate.metrics.drift.profiles import CLOSE, PROFILES_FILE, Profiles, weights_of

FROM_FLORES = (
    *("amh_Ethi", "arb_Arab", "ary_Arab", "arz_Arab", "ben_Beng", "bho_Deva", "deu_Latn"),
    *("eng_Latn", "fra_Latn", "hau_Latn", "hin_Deva", "khm_Khmr", "mya_Mymr", "swh_Latn"),
    *("tam_Taml", "tha_Thai", "vie_Latn", "xho_Latn", "yor_Latn", "zho_Hans", "zul_Latn"),
)
# Neighbours must come from the same kind of text, so Indonesian is here with Malay.
FROM_WORDFREQ = {
    "ind_Latn": "id",
    "zsm_Latn": "ms",
    "pes_Arab": "fa",
    "urd_Arab": "ur",
    "por_Latn": "pt",
    "spa_Latn": "es",
    "rus_Cyrl": "ru",
}
# A word list is scaled to about the length of FLORES-200's split.
WORDS = 20_000
# A part of a word that occurs once adds little, and in a script without spaces could be chained to
# others of its sentence. Close languages need such runs, and all have spaces.
KEPT_FROM, KEPT_FROM_CLOSE = 1.5, 0.2
ARABIC, MALAYIC = CLOSE
# The rows of runs that are counted together: short parts of words, long parts, and whole words.
KINDS = slice(LONG_PARTS.start), LONG_PARTS, WHOLE
PARTS, LONG, WORD = slice(2), 1, 2


def flores(data: Path, language: str, split: str) -> list[str]:
    path = min(data.rglob(f"{language}.{split}"), default=None)
    if path is None:
        raise SystemExit(f"{data} holds no {language}.{split}.")
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def in_traditional_characters(sentences: list[str]) -> list[str]:
    from opencc import OpenCC

    return list(map(OpenCC("s2tw").convert, sentences))


def _corpora(data: Path) -> Iterator[tuple[str, list[tuple[list[str], float]]]]:
    """Each language's texts, in groups, with how often the texts of a group occur."""
    from wordfreq import get_frequency_list

    for language in FROM_FLORES:
        yield language, [(flores(data, language, "dev"), 1)]
    yield "zho_Hant", [(in_traditional_characters(flores(data, "zho_Hans", "dev")), 1)]
    for language, code in FROM_WORDFREQ.items():
        bands = enumerate(get_frequency_list(code, "small"))
        yield language, [(words, WORDS * 10 ** (-band / 100)) for band, words in bands if words]


def _count(groups: list[tuple[list[str], float]]) -> Floats:
    """The count in each bucket, apart for each of `KINDS`."""
    counts = np.zeros((len(KINDS), BUCKETS))
    for texts, times in groups:
        buckets = runs_of([word for text in texts for word in words_of(text)]).buckets
        for row, kind in zip(counts, KINDS, strict=True):
            np.add.at(row, buckets[kind].ravel(), float(times))
    counts[:, NOTHING] = 0
    return counts


def _profile(language: str, counts: Floats) -> tuple[float, NDArray[np.uint8]]:
    total, long = counts.sum(axis=0), counts[LONG]
    kept_from = np.full(BUCKETS, KEPT_FROM_CLOSE if language in ARABIC else KEPT_FROM)
    if language in MALAYIC:
        kept_from[PART_BUCKETS:] = KEPT_FROM_CLOSE
    # As Good and Turing did: an occurrence is covered if its run would be kept without it.
    coverage = long[total >= kept_from + 1].sum() / long.sum()
    kept = total * (total >= kept_from)
    return round(float(coverage), 3), weights_of(kept, kept.sum()).round().astype(np.uint8)


def _share(group: list[Floats], rows: int | slice) -> None:
    """Give each language the group's mean frequencies in these rows."""
    mean = np.mean([counts[rows] / counts.sum() for counts in group], axis=0)
    for counts in group:
        counts[rows] = mean * counts.sum()


def build(data: Path) -> Profiles:
    corpora = dict(_corpora(data))
    close = {code: _count(corpora[code]) for code in (*MALAYIC, *ARABIC)}
    # Evidence that is only noise within a group is shared by it: the parts of words where long
    # word lists are at hand, and whole words where most of them occur once.
    _share([close[code] for code in MALAYIC], PARTS)
    _share([close[code] for code in ARABIC], WORD)
    made = {
        code: _profile(code, close[code] if code in close else _count(groups))
        for code, groups in corpora.items()
    }
    return Profiles(
        {language: coverage for language, (coverage, _) in made.items()},
        np.stack([weights for _, weights in made.values()], axis=1),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    profiles = build(parser.parse_args().data)
    PROFILES_FILE.write_bytes(profiles.to_bytes())
    print(f"{profiles.digest}: {PROFILES_FILE.stat().st_size:,} bytes in {PROFILES_FILE}")
