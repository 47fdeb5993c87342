"""Decide whether an output is in its cell's language."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glotgate.metrics.drift.examples import Examples, spread_over, strangeness
from glotgate.metrics.drift.ngrams import Ints, Runs, runs_of, words_of
from glotgate.metrics.drift.profiles import CLOSE, Profiles, shipped_profiles

OTHER = "other"
# Raise it with any change in this package that can change an answer.
_VERSION = 1
# In letters, with one more for each word.
_SHORTEST = 20
# With fewer examples than this, too little is known of how much they vary.
_ENOUGH = 20
_MOST_SAMPLES = 300
# Named even against a relative that has no profile and few examples.
_WIDESPREAD = ("eng_Latn", "fra_Latn")
# The lead that a profile needs, lest a clumsy sentence pass for a neighbour's, unless it is close.
_CLEAR_LEAD = 0.6
# How well a text must fit a profile to take its name, and how badly its own to be strange.
_FITS, _AT_HOME = 0.75, 0.92
# The same for a language whose close neighbours have profiles, and so need no guessing at.
_FITS_CLOSE, _AT_HOME_CLOSE = 0.55, 0.7
# A reply has many sentences, each a chance to err, so one alone needs this lead and length.
_PLAIN_LEAD, _FEWEST_WORDS = 12, 6
# Examples that fit a profile worse than this are in no relative of its language.
_UNRELATED = 0.6


@dataclass(frozen=True)
class _Passage:
    """A text to judge, and its item's texts. They share its content, so they are no evidence."""

    words: Sequence[str]
    examples: Examples
    own_examples: Sequence[str]
    own_sources: Sequence[str]

    @cached_property
    def runs(self) -> Runs:
        return runs_of(self.words)

    @cached_property
    def counts(self) -> Ints:
        return self.examples.counts_of(self.runs, without=self.own_examples)


@dataclass(frozen=True)
class Threshold:
    """Measures are averages over a text, so a shorter text has to stand out further."""

    floor: float
    usual: float = -math.inf
    spread: float = 0.0
    # A text longer than the references gets no lower threshold: its style may differ throughout.
    longest: float = 1.0

    def for_size(self, size: int) -> float:
        return max(self.floor, self.usual + self.spread / math.sqrt(min(size, self.longest)))


def learn_threshold(
    measures: Sequence[float], sizes: Sequence[int], share: float, floor: float, gap: float
) -> Threshold:
    """One that `share` of the references stay under, at least `gap` above their median."""
    if not measures:
        return Threshold(floor)
    usual, longest = float(np.median(measures)), float(np.quantile(sizes, 0.75))
    excess = (np.array(measures) - usual) * np.sqrt(np.minimum(sizes, longest))
    spread = float(np.quantile(excess, share, method="higher"))
    return Threshold(max(floor, usual + gap), usual, spread, longest)


class LanguageGuard:
    """Tells whether outputs are in the language of one cell.

    `references` and `sources` are those of all the cell's items, in the items' order.
    `profiles` replaces the shipped ones, to measure what happens when a language has none.
    """

    def __init__(
        self,
        language: str,
        references: Sequence[str],
        source_language: str | None,
        sources: Sequence[str],
        *,
        profiles: Profiles | None = None,
    ) -> None:
        self._profiles = profiles or shipped_profiles()
        self._language, self._source_language = language, source_language
        known = self._profiles.languages
        self._profiled = language in known
        kin = next((group for group in CLOSE if language in group), ())
        self._close = [each for each in kin if each in known and each != language]
        self._handicaps = np.array([0 if each in self._close else _CLEAR_LEAD for each in known])

        # Where the answers are numbers, the questions are the only examples of the language.
        self._borrowed = source_language is None and not any(map(words_of, references))
        examples = sources if self._borrowed else references
        self._examples = Examples(examples)
        samples = self._samples(examples, sources)
        self._well_known = len(samples) >= _ENOUGH and self._examples.are_varied()
        self.signature = f"wrong_language|profiles:{self._profiles.digest}|v:{_VERSION}"
        if not (self._profiled or self._well_known):
            self.signature += "|names:unrelated"
        # Two profiles made from the same sentences are a fairer match than a cell's own texts.
        both_profiled = self._profiled and source_language in known
        telling = not both_profiled and source_language not in (None, language)
        self._transliterates = telling and (source_language or "")[:3] == language[:3]
        self._sources = Examples(sources if telling else [])

        self._sample_runs = runs_of([word for each in samples[:_ENOUGH] for word in each.words])
        sizes = [sample.runs.size for sample in samples]
        self._rival_threshold = self._source_threshold = self._strange_threshold = None
        if self._profiled or samples:
            share, gap = (0.93, 0) if self._profiled else (0.97, 1.5)
            leads = [self._rival(sample)[1] for sample in samples]
            self._rival_threshold = learn_threshold(leads, sizes, share, floor=0, gap=gap)
        if telling and self._well_known:
            leads = [self._source_lead(sample) for sample in samples]
            self._source_threshold = learn_threshold(leads, sizes, 0.97, floor=_CLEAR_LEAD, gap=1.5)
        if self._well_known and not self._borrowed:
            usual = [_strangeness(sample) for sample in samples]
            self._strange_threshold = learn_threshold(usual, sizes, 0.98, floor=-math.inf, gap=0.75)

    def drifted_to(self, output: str, references: Sequence[str], source: str) -> str | None:
        """The code of the language that an output is in, if that is clearly not the cell's.

        `OTHER` if it cannot be named. None if the output is right, or too short to tell.
        An output that equals its reference is judged like any other. To excuse it would make
        every other wording look like a rise.
        """
        passage = self._passage(output, [source] if self._borrowed else references, [source])
        if passage is None or self._is_untransliterated(passage):
            return None
        size = passage.runs.size
        rival, lead = self._rival(passage)
        outdone = self._rival_threshold is not None and lead > self._rival_threshold.for_size(size)
        named = rival if outdone and self._deserves(rival, passage) else None
        if self._source_threshold:
            source_lead = self._source_lead(passage)
            stands_out = source_lead > self._source_threshold.for_size(size)
            if stands_out and (not named or source_lead >= lead):
                return self._source_language
        if named:
            return named
        if outdone and self._profiled:
            return OTHER
        return OTHER if self._is_strange(passage) and self._is_strange_alone(passage) else None

    def plainly_in(self, sentence: str) -> str | None:
        """The language of one sentence, only if that is far from the cell's and beyond doubt."""
        passage = self._passage(sentence, [], [])
        if passage is None or len(passage.words) < _FEWEST_WORDS:
            return None
        rival, lead = self._rival(passage)
        usual = self._rival_threshold.for_size(passage.runs.size) if self._rival_threshold else 0
        if rival == self._source_language or lead < usual + _PLAIN_LEAD:
            return None
        distinct = self._profiled or self._is_unrelated(rival)
        return rival if distinct and self._profiles.fit(rival, passage.runs) >= _FITS else None

    def _is_unrelated(self, language: str) -> bool:
        """Without a profile of its own, a language is easily taken for a relative."""
        runs = self._sample_runs
        return runs.size >= _SHORTEST and self._profiles.fit(language, runs) < _UNRELATED

    def _passage(
        self, text: str, own_examples: Sequence[str], own_sources: Sequence[str]
    ) -> _Passage | None:
        passage = _Passage(words_of(text), self._examples, own_examples, own_sources)
        return passage if passage.runs.size >= _SHORTEST else None

    def _samples(self, examples: Sequence[str], sources: Sequence[str]) -> list[_Passage]:
        """Some of the examples, to be judged as outputs will be: each without its item."""
        # An item's references stand together, but where they end is not known.
        reach = math.ceil(len(examples) / len(sources)) - 1 if sources else 0
        aligned = len(examples) == len(sources)
        places = {text: at for at, text in enumerate(examples) if len(text) >= _SHORTEST / 2}
        passages = (
            self._passage(
                text,
                examples[max(0, at - reach) : at + reach + 1],
                [sources[at]] if aligned else [],
            )
            for text, at in spread_over(list(places.items()), _MOST_SAMPLES)
        )
        return [passage for passage in passages if passage]

    def _is_untransliterated(self, passage: _Passage) -> bool:
        """Text left in the source's script is in the right language, and is `wrong_script`."""
        return self._transliterates and self._source_lead(passage) > 0

    def _rival(self, passage: _Passage) -> tuple[str, float]:
        """The likeliest other profile, and by how much it explains the text better."""
        scores = self._profiles.scores(passage.runs)
        if self._profiled:
            at = self._profiles.languages.index(self._language)
            own, scores[at] = scores[at], -math.inf
        else:
            own = self._examples.score(passage.runs, passage.counts)
        scores -= self._handicaps
        return self._profiles.languages[scores.argmax()], float(scores.max() - own)

    def _deserves(self, rival: str, passage: _Passage) -> bool:
        """Being the likeliest of the profiles is not enough to be named."""
        well_known = self._profiled or self._well_known
        if not (well_known or rival in _WIDESPREAD or self._is_unrelated(rival)):
            return False
        needed = _FITS_CLOSE if rival in self._close else _FITS
        return self._profiles.fit(rival, passage.runs) >= needed

    def _source_lead(self, passage: _Passage) -> float:
        """By how much the sources explain the text better than the references do."""
        runs = passage.runs
        in_sources = self._sources.counts_of(runs, without=passage.own_sources)
        return self._sources.score(runs, in_sources) - self._examples.score(runs, passage.counts)

    def _is_strange(self, passage: _Passage) -> bool:
        if self._strange_threshold is None:
            return False
        at_home = _AT_HOME_CLOSE if self._close else _AT_HOME
        if self._profiled and self._profiles.fit(self._language, passage.runs) >= at_home:
            return False
        return _strangeness(passage) > self._strange_threshold.for_size(passage.runs.size)

    def _is_strange_alone(self, passage: _Passage) -> bool:
        """Without words left untranslated, which make a translation worse, not another language."""
        left = {word for source in passage.own_sources for word in words_of(source)}
        rest = replace(passage, words=[word for word in passage.words if word not in left])
        return rest.runs.size < passage.runs.size / 2 or self._is_strange(rest)


def likeliest_language(text: str) -> str | None:
    """Of those that have a profile."""
    profiles, words = shipped_profiles(), words_of(text)
    return profiles.languages[profiles.scores(runs_of(words)).argmax()] if words else None


def _strangeness(passage: _Passage) -> float:
    return strangeness(passage.runs, passage.counts)
