import random
import unicodedata
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.wrong_language import profiles_without
from glotgate.metrics.drift import OTHER, LanguageGuard
from tests.metrics.drift.sentences import ENGLISH, SENTENCES

GROUPS = [
    ("ary_Arab", "arb_Arab", "arz_Arab"),
    ("hin_Deva", "bho_Deva"),
    ("ind_Latn", "zsm_Latn"),
    ("zul_Latn", "xho_Latn"),
    ("zho_Hans", "zho_Hant"),
    ("eng_Latn", "fra_Latn"),
]


def answers(language, outputs, references=None, source_language="eng_Latn", sources=ENGLISH):
    references = references or SENTENCES[language]
    guard = LanguageGuard(language, references, source_language, sources)
    items = zip(outputs, references, sources, strict=False)
    return [guard.drifted_to(output, [right], source) for output, right, source in items]


def invented(language, count, seed):
    """Sentences of a made-up language, whose words follow Zipf's law."""
    rules = random.Random(language)
    syllables = [rules.choice("bdgklmnprstvz") + rules.choice("aeiou") for _ in range(25)]
    words = ["".join(rules.choices(syllables, k=1 + min(3, at // 8))) for at in range(1500)]
    draws, weights = random.Random(seed), [1 / rank for rank in range(1, 1501)]
    return [" ".join(draws.choices(words, weights, k=16)) for _ in range(count)]


@pytest.mark.parametrize(
    ("language", "neighbour"), [pair for group in GROUPS for pair in permutations(group, 2)]
)
def test_a_neighbour_is_named_though_it_shares_the_references_content(language, neighbour):
    assert answers(language, SENTENCES[neighbour]) == [neighbour] * 3


@pytest.mark.parametrize("language", SENTENCES)
def test_the_right_language_passes_in_any_wording(language):
    texts = SENTENCES[language]
    assert answers(language, texts) == answers(language, texts[::-1]) == [None] * 3


@pytest.mark.parametrize("wrong", ["eng_Latn", "fra_Latn"])
@pytest.mark.parametrize("language", ["ary_Arab", "ary_Latn", "zul_Latn", "zho_Hans", "ind_Latn"])
def test_english_and_french_are_named(language, wrong):
    assert answers(language, SENTENCES[wrong]) == [wrong] * 3


@pytest.mark.parametrize(
    "output", ["", " \n", "Yes, it is.", "12 345 678 901 234 567 890", "\ud800"]
)
def test_too_little_text_is_not_judged(output):
    assert answers("ary_Arab", [output]) == [None]


def test_names_are_not_evidence_of_a_language():
    text = "Ngifuna ukuya e-National Museum Of Natural History And Science manje ngoba kuhle."
    assert answers("zul_Latn", [text]) == [None]


def test_capitals_throughout_do_not_hide_a_drift():
    assert answers("zul_Latn", [ENGLISH[0].upper(), ENGLISH[1].title()]) == ["eng_Latn"] * 2


@pytest.mark.parametrize(
    ("language", "wrong"), [("ary_Arab", "arb_Arab"), ("hin_Deva", "bho_Deva")]
)
def test_vowel_marks_and_unicode_forms_change_nothing(language, wrong):
    def marked(code):
        texts = [unicodedata.normalize("NFD", text) for text in SENTENCES[code]]
        return [text.replace("ل", "لَـ").replace("ज", "\u200dज़") for text in texts]

    assert answers(language, marked(language)) == [None] * 3
    assert answers(language, marked(wrong)) == [wrong] * 3


def test_a_language_with_no_profile_is_not_given_a_name():
    assert answers("zul_Latn", ["Haluan mennä torille nyt, koska kotona ei ole mitään."]) == [OTHER]


def test_text_left_untransliterated_is_in_the_right_language():
    arabic = SENTENCES["ary_Arab"]
    cell = {"source_language": "ary_Arab", "sources": arabic}
    assert answers("ary_Latn", arabic, **cell) == [None] * 3
    assert answers("ary_Latn", SENTENCES["fra_Latn"], **cell) == ["fra_Latn"] * 3


def test_few_references_and_no_profile_never_name_a_neighbour():
    assert answers("aeb_Arab", SENTENCES["arb_Arab"], SENTENCES["ary_Arab"]) == [None] * 3


def test_classical_chinese_is_not_taken_for_another_language():
    classical = ["臣闻治国之道，必先富民，民富则易治也。", "是岁大旱，河水竭，民多流亡于四方者。"]
    assert answers("zho_Hans", classical[::-1], classical, None, classical) == [None] * 2
    assert answers("lzh_Hans", classical[::-1], classical, None, classical) == [None] * 2


def test_references_in_traditional_characters_excuse_such_outputs():
    assert answers("zho_Hans", SENTENCES["zho_Hant"], SENTENCES["zho_Hant"]) == [None] * 3


def test_questions_stand_in_where_the_answers_are_numbers():
    cell = {"references": ["7", "12", "3"], "source_language": None}
    assert answers("ary_Latn", ENGLISH, sources=SENTENCES["ary_Latn"], **cell) == ["eng_Latn"] * 3
    assert answers("pcm_Latn", ENGLISH, sources=ENGLISH, **cell) == [None] * 3


def test_with_no_examples_and_no_profile_nothing_is_guessed():
    assert LanguageGuard("wol_Latn", [], None, []).drifted_to(ENGLISH[0], [], "") is None


def test_languages_without_profiles_are_told_by_the_cell_alone():
    cell = invented("right", 200, seed=1), "qab_Latn", invented("source", 200, seed=2)
    assert answers("qaa_Latn", invented("right", 200, seed=3), *cell).count(None) >= 180
    assert answers("qaa_Latn", invented("source", 200, seed=4), *cell).count("qab_Latn") >= 180
    assert answers("qaa_Latn", invented("third", 200, seed=5), *cell).count(None) <= 20


def test_an_items_own_reference_is_no_evidence():
    references, stray = invented("right", 200, seed=1), invented("third", 1, seed=2)[0]
    guard = LanguageGuard("qaa_Latn", [stray, *references], None, [])
    assert guard.drifted_to(stray, [stray], "") is not None


def test_second_references_do_not_make_other_wording_a_drift():
    firsts = invented("right", 150, seed=1)
    both = [text for first in firsts for text in (first, first.partition(" ")[2])]
    guard = LanguageGuard("qaa_Latn", both, None, [""] * 150)
    found = [guard.drifted_to(text, [], "") for text in invented("right", 200, seed=2)]
    assert found.count(None) >= 180


def test_references_from_a_template_do_not_make_other_wording_a_drift():
    references = [f"ngifuna ukuya emakethe manje {text[:9]}" for text in invented("right", 200, 1)]
    assert answers("nde_Latn", SENTENCES["zul_Latn"], references) == [None] * 3


def test_the_signature_follows_the_profiles_and_not_the_cell():
    signature = LanguageGuard("ary_Arab", [], None, []).signature
    assert LanguageGuard("zul_Latn", ENGLISH, "eng_Latn", ENGLISH).signature == signature
    fewer = profiles_without(["arz_Arab"])
    assert LanguageGuard("ary_Arab", [], None, [], profiles=fewer).signature != signature


@settings(max_examples=15)
@given(st.lists(st.text(), max_size=4), st.text(), st.sampled_from(["ary_Arab", "wol_Latn"]))
def test_any_text_gets_the_same_answer_twice_and_never_the_cells_language(texts, output, language):
    guard = LanguageGuard(language, texts, "fuv_Latn", texts[::-1])
    answer = guard.drifted_to(output, texts[:1], output)
    assert answer != language
    assert guard.drifted_to(output, texts[:1], output) == answer
