from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glotgate.errors import GlotgateError
from glotgate.metrics.final_number import final_number
from glotgate.metrics.registry import counter
from tests.metrics.support import score

READINGS = {
    "18": [
        *("18.00", "18,0", "3 and then 18...", "$18.", "**18**", r"\boxed{18}", "18 m²", "1,2,18"),
        *("১৮", "१८", "๑๘", "١٨", "۱۸", "၁၈", "１８", "፲፰", "36/2", "...18", "is.18"),
        *("20-18", "20 - 18", "(2)-18", "ezingu-18", "ngu-$18", "मूल्य-18", "๒๐-๑๘", "--18"),
        *("12.05.18", "Rs.18", "రూ.18"),
    ],
    "-18": ["-18", "= −18", "-$18", "$-18", r"is -\$18", "答案是-18", "คือ-18", "\u200e-\u200e18"],
    "1.8": ["1.8", "1,8", "١٫٨", "1．8", "1.800", "So 1.80."],
    "0.125": ["0,125", "0.125", ".125", "= $.125", "1/8"],
    "1": ["1.000", "፩"],
    "1000": ["1,000"],
    "2125": [
        *("2,125", "2 125", "2\u202f125", "2\xa0125", "2'125", "٢٬١٢٥", "2{,}125", r"2\,125"),
        *("2,125.00", "2.125,00", "1,000, 2,125", "፳፩፻፳፭"),
    ],
    "2125.5": ["2,125.5", "2.125,5", "2 125,5", "2 125.5"],
    "2.1255": ["2,1255", "2.1255"],
    "1234.567": ["1234,567"],
    "276000": ["2,76,000", "276,000", "፳፯፼፷፻"],
    "12345678": ["12,345,678", "1,23,45,678", "12.345.678", "፲፪፻፴፬፼፶፮፻፸፰"],
    "100": ["፻"],
    "10000": ["፼"],
    "100010001": ["፼፩፼፩"],
}

ANSWERS = {
    "54": [
        r"She saves \boxed{54} dollars in 3 weeks.",
        r"\boxed{45}, or rather \boxed{\$54}, in 3 weeks. Put it in \boxed{}.",
        r"\boxed{6 \times 9 = 54} in 3",
        r"\boxed{54 \text{ in 3 weeks}}",
        r"\boxed{\text{54 dollars}} in 3",
        r"\boxed{54\,\text{m}^2}",
        "<answer>54</answer> in 3 weeks",
        "6 x 9 = 54\n#### 54\nA farmer has 11 goats and sells 2.\n#### 9",
        "#### 1. Count\n6 rows\n#### 2 Multiply the rows\n6 x 9 = 54",
        "The answer is 45. No, the answer is **$54** for 3 weeks.",
        "The answer is 54. Check: 54 / 6 = 9.",
        "The answer is 6 x 9 = 54.",
        "The answer is 45. No, the answer is 6 x 9 = 54.",
        "The answer is not 45 but 54.",
        "Final answer: 54 dollars in 3 weeks",
        "Answer: 54\nThat took 2 steps.",
        "Answer: 6 rows were planted with 9 trees each.\nThat makes 54.",
        "Step-by-step answer:\n1. There are 6 rows.\n2. That makes 54.",
        "Jibu ni 54 kwa wiki 3.",
        "答案是54，共3周。",
        "उत्तर ५४ है। इसमें 3 हफ्ते लगे।",
        "Impendulo ngu-54. Amasonto ama-3.",
        r"\frac{108}{2}",
    ],
    "-54": ["The answer is -54, after 3 days.", r"\boxed{-54} in 3", "#### -54\n3"],
    "4250": [r"\boxed{4,\!250}", r"4\;250", r"4,\,250", r"4\ 250", "4~250", r"\frac{8{,}500}{2}"],
    "1250000": [
        *(r"\boxed{1,\! 250,\! 000}", r"\boxed{1 ,\! 250 ,\!000}", r"\boxed{1{,} 250{,} 000}"),
        *(r"\boxed{1 \, 250 \, 000}", r"\boxed{1,\, 250,\; 000}", r"1\thinspace 250\thinspace 000"),
        *(r"\boxed{1.\! 250.\! 000}", r"\boxed{1\! 250\! 000}", "1\u200b250\u2060000"),
    ],
    "75000": ["答案是7.5万元。", "7万5千円", "7萬5000"],
    "0.75": [r"So $\boxed{\frac{3}{4}}$", r"\dfrac34", r"\tfrac{1.5}{2}", "¾", "3⁄4"],
    "-0.75": [r"-\frac{3}{4}", r"\frac{-3}{4}"],
    "2.125": [r"2\frac{1}{8}", "2⅛", "2 1/8"],
}


@pytest.mark.parametrize("expected", ANSWERS)
def test_a_marked_answer_outranks_later_numbers_and_latex_is_read(expected):
    texts = ANSWERS[expected]
    assert {text: final_number(text) for text in texts} == dict.fromkeys(texts, Decimal(expected))


@pytest.mark.parametrize(
    "text", [r"\frac{x}{4}", r"\boxed{2^{4}}", r"\boxed{\sqrt{4}}", r"\boxed{3 \text{ or } 4}"]
)
def test_a_formula_is_not_its_last_number(text):
    assert final_number(text) is None


def test_a_fraction_is_no_thousands_mark():
    assert score("number_match", "deu_Latn", r"\frac{17}{8}", "2125") == 0
    assert score("number_match", "deu_Latn", r"\frac{1}{3}", "1/3") == 100


def test_every_way_of_writing_a_number():
    for expected, texts in READINGS.items():
        assert {text: final_number(text) for text in texts} == dict.fromkeys(
            texts, Decimal(expected)
        )


@pytest.mark.parametrize("text", ["", "eighteen", "...", "-", "5/0", r"2\frac{5}{4}"])
def test_no_number_is_wrong(text):
    assert final_number(text) is None
    assert score("number_match", None, text, "0") == 0


@pytest.mark.parametrize("output", ["1.8", "-18", "180", "18 or 19", "The answer is 18 or 19."])
def test_near_misses_are_wrong(output):
    assert score("number_match", "eng_Latn", output, "18") == 0


def test_the_language_settles_an_ambiguous_mark():
    assert final_number("2.125", "deu_Latn") == final_number("2,125", "hin_Deva") == 2125
    assert (
        final_number("2,125", "fra_Latn") == final_number("2.125", "hin_Deva") == Decimal("2.125")
    )
    assert final_number("2 125", "fra_Latn") == final_number("2,125.0", "fra_Latn") == 2125
    assert final_number("2,125,000", "fra_Latn") == 2_125_000
    assert "decimal:point" in counter("number_match", "hin_Deva").signature
    assert "decimal:comma" in counter("number_match", "deu_Latn").signature


def test_english_marks_are_right_in_any_language_but_not_the_reverse():
    for output in ("2.125", "2,125", "2125"):
        assert score("number_match", "deu_Latn", output, "2,125") == 100
        assert score("number_match", "deu_Latn", output, "7", "2125") == 100
    assert score("number_match", "eng_Latn", "2.125", "2,125") == 0


def test_a_reference_without_a_number_is_an_error():
    with pytest.raises(GlotgateError, match="needs a number in the reference"):
        score("number_match", None, "18", "eighteen")


def test_an_endless_number_is_read_exactly():
    assert score("number_match", None, "-" + "9" * 9000, "-" + "9" * 8999 + "8") == 0
    assert score("number_match", None, "1" + ",000" * 3000, "1" + "000" * 3000) == 100


@given(
    value=st.decimals(-(10**9), 10**9, places=2),
    zero=st.sampled_from("0٠۰०০௦๐၀០０"),
    marks=st.sampled_from([",.", ".,", "\u202f,", "٬٫"]),
    sentence=st.sampled_from(["3 + 4 = {}.", "উত্তর হল {}।", "答案是{}。", "الجواب {}..."]),
)
def test_a_formatted_number_reads_back(value, zero, marks, sentence):
    digits = "".join(chr(ord(zero) + digit) for digit in range(10))
    text = sentence.format(f"{value:,}".translate(str.maketrans("0123456789,.", digits + marks)))
    assert final_number(text) == value
    assert score("number_match", None, text, str(value)) == 100
    assert score("number_match", None, text, str(value + 1)) == 0
