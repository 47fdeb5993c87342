import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu import CHRF

from glotgate.metrics.appearance import as_read
from glotgate.metrics.registry import TEXT_METRICS, counter
from tests.metrics.support import SENTENCES, score

INVISIBLE = "\u200b\u2060\ufeff\u00ad\u200e\u200f\u202b\u2067\u061c\u034f\ufe0f"


@settings(max_examples=20)
@given(st.sampled_from(list(SENTENCES)), st.randoms(use_true_random=True))
def test_invisible_characters_move_no_count(language, random):
    def hidden_in(text):
        return "".join(letter + random.choice(["", *INVISIBLE]) for letter in text)

    reference = f"{SENTENCES[language][0]} 1250"
    output = reference[6:]
    for name in TEXT_METRICS:
        count = counter(name, language).count
        assert count(hidden_in(output), [hidden_in(reference)]) == count(output, [reference]), name


def test_an_invisible_character_does_not_part_a_letter_from_its_mark():
    assert score("cer", "fra_Latn", "the\u200b\u0301", "thé") == 0


def test_without_normalising_the_zero_width_space_counts_as_in_sacrebleu():
    reference = SENTENCES["khm_Khmr"][0].replace(" ", "\u200b")
    output = reference.replace("\u200b", "")
    assert score("chrf", "khm_Khmr", output, reference) == 100
    expected = CHRF().sentence_score(output, [reference]).score
    assert score("chrf", "khm_Khmr", output, reference, normalize="none") == pytest.approx(expected)
    assert expected < 80


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("arb_Arab", "الرباط", "الربـــاط"),
        ("arb_Arab", "سلام", "\ufeb3\ufefc\ufee1"),
        ("arb_Arab", "1.5", "١٫٥"),
        ("tha_Thai", "ลำปาง", "ล\u0e4d\u0e32ปาง"),
        ("tha_Thai", "น้ำ", "น\u0e4d\u0e49\u0e32"),
        ("tha_Thai", "แม่", "เเม่"),
        ("lao_Laoo", "ຄຳ", "ຄ\u0ecd\u0eb2"),
        ("zho_Hans", "1998年", "１９９８年"),
        ("jpn_Jpan", "NHKガス", "ＮＨＫｶﾞｽ"),
        ("hin_Deva", "1947", "१९४७"),
        ("mal_Mlym", "അവൻ", "അവന്\u200d"),
        ("khm_Khmr", "ទៅនៅ", "ទៅ\u200cនៅ"),
        ("fra_Latn", "thé", "the\u200b\u0301"),
        ("fra_Latn", "fin", "f\u200di\u200cn"),
    ],
)
def test_answers_that_read_the_same_match(language, one, other):
    for name in ("exact_match", "token_f1"):
        assert score(name, language, one, other) == score(name, language, other, one) == 100


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("pes_Arab", "می\u200cروم", "میروم"),
        ("sin_Sinh", "ශ්\u200dරී", "ශ්රී"),
        ("hin_Deva", "क्\u200cष", "क्ष"),
        ("ben_Beng", "র\u200d্যাব", "র্যাব"),
        ("yor_Latn", "ọkọ̀", "ọkọ́"),
        ("tha_Thai", "น้ำ", "นำ"),
        ("hau_Latn", "ƙasa", "kasa"),
        ("eng_Latn", "10²", "102"),
    ],
)
def test_joiners_tone_marks_and_hooked_letters_count(language, one, other):
    assert score("exact_match", language, one, other) == 0
    assert score("token_f1", language, one, other) < 100
    assert score("cer", language, one, other) > 0


def test_sara_am_stays_one_letter():
    assert as_read("ลำ ຄຳ") == "ลำ ຄຳ"


def test_without_normalising_other_forms_of_an_answer_differ():
    assert score("exact_match", "hin_Deva", "1947", "१९४७", normalize="none") == 0
