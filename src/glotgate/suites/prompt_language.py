"""Which language a prompt is in, where its row does not say."""

from collections.abc import Sequence

from glotgate.data.scripts import letters_of
from glotgate.metrics.drift.ngrams import runs_of, words_of
from glotgate.metrics.drift.profiles import shipped_profiles
from glotgate.metrics.stray_text import prose_of

# What it takes to be in a language that is not listed: letters, a lead over the listed ones, and
# a fit with its profile.
_SHORTEST, _LEAD, _FITS = 20, 6.0, 0.75
# A language with no profile is easily taken for a relative, but not for these.
_WIDESPREAD = ("eng_Latn", "fra_Latn")


def language_of(prompt: str, listed: Sequence[str]) -> str:
    """One of those listed, unless it is plainly in another. Raises `ValueError`."""
    if not (words := words_of(prose_of(prompt))):
        return listed[0]
    profiles, runs = shipped_profiles(), runs_of(words)
    scores = dict(zip(profiles.languages, profiles.scores(runs).tolist(), strict=True))
    likeliest = max(scores, key=scores.__getitem__)
    fits = profiles.fit(likeliest, runs) >= _FITS
    is_plain = fits and runs.size >= _SHORTEST
    shares = {code: _share_in_script("".join(words), code) for code in listed}
    alike = [code for code in listed if shares[code] and shares[code] == max(shares.values())]
    if not alike:
        return likeliest if is_plain else listed[0]
    if all(code in scores for code in alike):
        best = max(alike, key=scores.__getitem__)
        return likeliest if is_plain and scores[likeliest] - scores[best] >= _LEAD else best
    if likeliest in _WIDESPREAD and (fits if likeliest in alike else is_plain):
        return likeliest
    first, *others = (code for code in alike if code not in _WIDESPREAD)
    if others:
        raise ValueError(f"{first} and {others[0]} cannot be told apart")
    return first


def _share_in_script(letters: str, code: str) -> float:
    script = letters_of(code.partition("_")[2])
    return len("".join(script.findall(letters))) / len(letters) if script else 0.0
