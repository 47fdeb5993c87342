import re
from collections import Counter

import pytest

from glotgate.benchmarks.sib200 import LABELS
from glotgate.data.tables import read_rows
from glotgate.models.interface import Decoding
from glotgate.models.stopping import read_answer
from glotgate.tasks.extraction import read_choice

ABCD = tuple("ABCD")
READINGS = {
    "the last announcement wins": {
        "Answer: B. Wait, the passage says otherwise. Final answer: D": "D",
        "The answer is B. On reflection, C is the correct answer.": "C",
        "The answer is C. Answer B is wrong, and another answer is D.": "C",
        "The answer is C.\nThe wrong answer is B.": "C",
        "The answer is C. The answer is not B.": "C",
        "The answer to this question is therefore option C, since B is too broad.": "C",
        "Answer: B. Or rather, the answer is C or D.": None,
        "Answer: C\n\nAnswer options:\nA. Fez\nB. Rabat": "C",
        "The answer is B, or maybe option C.": None,
        "The answer is C. The best is B in other cases.": "C",
        "Answer: B, C is wrong": "B",
        "B fails, so the correct option is C because it fits.": "C",
        "I would not choose B. I choose D.": "D",
    },
    "in any markup": {
        "B does not fit the passage.\nANSWER: $C$": "C",
        "B does not fit the passage.\n**Answer**: C": "C",
        "B fails.\n### Final answer\n\n**C**": "C",
        "B fails. The correct option is:\n\n**C) Fez**": "C",
        r"B fails, so $\boxed{\text{C}}$ holds": "C",
        "B fails. <answer>C</answer>": "C",
        '{"reason": "B fails", "answer": "C"}': "C",
        "B fails. Answer: <b>C</b>": "C",
        "The right answer is c.": "C",
        "c) Fez": "C",
        "C) No one knows": "C",
    },
    "in any language": {
        "A与原文不符，B没有提到，所以答案是C。": "C",
        "B不对，故选C": "C",
        "B passt nicht. Antwort: C": "C",
        "B est tentant, mais la bonne réponse est la C car le texte le dit.": "C",
        "A resposta correta é C, e B fica de fora.": "C",
        "B ماشي صحيح، الجواب الصحيح هو C حيت النص قالها": "C",
        "B गलत है, इसलिए सही उत्तर C है।": "C",
        "B নয়, সঠিক উত্তর হলো C": "C",
        "B தவறு. சரியான பதில் C.": "C",
        "B si sahihi. Jibu sahihi ni C kwa sababu hiyo.": "C",
        "B kò tọ̀nà. Ìdáhùn ni C.": "C",
        "B ko tona. Idahun ni C.": "C",
        "Hhayi u-B. Impendulo ngu-C.": "C",
        "B አይደለም። መልሱ C ነው።": "C",
        "B salah, jadi jawabannya adalah C.": "C",
        "B sai. Đáp án đúng là C.": "C",
        "ข้อ B ไม่ถูก คำตอบคือข้อ C": "C",
        "B는 틀렸고 정답은 C입니다.": "C",
        # No list has Fon's word.
        "B kún sɔgbe ó. Xósin: C": "C",
    },
    "letters of other scripts": {
        "الجواب: ب": "B",
        "أ": "A",
        "(ج) فاس": "C",
        "الجواب د السؤال هو ب": "B",
        "الجواب هو أ أو ب": None,
        "مشا ب الطوبيس د المدينة": None,
        "उत्तर: (ग)": "C",
        "सही उत्तर बी है": "B",
        "উত্তর: ঘ": "D",
        "คำตอบคือ ข": "B",
        "መልስ፦ ለ": "B",
        "答案是丙。": "C",
        "Ответ: Б": "B",
        "Ответ: В": None,
    },
    "letters that are words": {
        "A fits best.": "A",
        "A ist richtig.": "A",
        "A passt am besten.": "A",
        "A convient.": "A",
        "A parece correcta.": "A",
        "A passt, B weniger.": None,
        "A es correcta, no B.": "A",
        "A man is walking to the shop.": None,
        "The answer is a bus.": None,
        "B. A bus": "B",
        "A Rabat": "A",
        "A or B.": None,
        "A mon avis, c'est B.": "B",
        "D'après le texte, B.": "B",
        "C'est B": "B",
        "B, at 30°C in the U.S.A.": "B",
    },
    "no guesses": {
        "Not B but C.": None,
        "B is tempting, and C is close.": None,
        "B does not fit the passage.": None,
        "It is not B.": None,
        "A. Fez\nB. Rabat\nC. Tangier": None,
        "Answer options:\nA. Fez\nB. Rabat": None,
        "A. No, wait, B.": None,
        "A is correct. B is correct.": None,
        "A is wrong. B is correct. C is wrong.": "B",
        "B. Rabat\n\nThe text rules out A, and never mentions D.": "B",
    },
}


@pytest.mark.parametrize("kind", READINGS)
def test_replies(kind):
    read = {output: read_choice(output, ABCD) for output in READINGS[kind]}
    assert {out: None if at is None else ABCD[at] for out, at in read.items()} == READINGS[kind]


@pytest.mark.parametrize(
    "output",
    [
        "<|channel|>analysis<|message|>Option B looks wrong.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>C",
        "analysisOption B looks wrong.assistantfinalC",
        "<|channel>thought\nOption B looks wrong.<channel|>C",
    ],
)
def test_thinking_is_not_read(output):
    assert read_choice(read_answer("", output, Decoding()).answer, ABCD) == 2


def test_a_part_that_two_labels_share_names_neither():
    labels = ("science/technology", "science/health", "sports")
    assert [read_choice(output, labels) for output in ("science", "health")] == [None, 1]


def test_the_language_says_which_letters_and_words_there_are():
    assert read_choice("الجواب: ب", ABCD, "ary_Arab") == 1
    assert read_choice("الجواب: ب", ABCD, "hin_Deva") is None
    assert read_choice("A passt am besten.", ABCD, "deu_Latn") == 0
    assert read_choice("A bus.", ABCD, "eng_Latn") is None
    assert read_choice("A cikin labarin, B", ABCD, "hau_Latn") == 1
    assert read_choice("Ìdáhùn: A nítorí pé ó tọ̀nà", ABCD, "yor_Latn") == 0
    assert read_choice("I think J", tuple("ABCDEFGHIJ")) == 9


@pytest.mark.parametrize(
    ("output", "letter"),
    [
        (" B", "B"),
        ("(c)", "C"),
        ("**D.** Fez", "D"),
        ("The correct answer is (B) A bus.", "B"),
        ("A good guess is C", "C"),
        ("A is right", "A"),
        ("B is tempting, but the answer is: D", "D"),
        ("答案是Ｃ。", "C"),
        ("الجواب هو B", "B"),
        ("Because", None),
        ("A or B", None),
        ("A, B, C, or D?", None),
        ("E", None),
        ("", None),
    ],
)
def test_letters(output, letter):
    assert read_choice(output, tuple("ABCD")) == (letter and "ABCD".index(letter))


@pytest.mark.parametrize(
    ("output", "labels", "position"),
    [
        ("It is Not Secret.", ("secret", "not secret"), 1),
        ("secretary", ("secret", "not secret"), None),
        ("这份档案不涉密。", ("涉密", "不涉密"), 1),
        ("यह कमाल है", ("कम", "कमाल"), 1),
        ("Of travel, politics, health or sports, I pick politics.", LABELS, 2),
        ("It is about travel and geography, mostly geography.", LABELS, None),
        ("Science and Technology", LABELS, 0),
        ("Category: science", LABELS, 0),
        ("Sport.", LABELS, 3),
        ("Health, as it is about medical science.", LABELS, 4),
        ("It mentions travel. **Topic:** politics", LABELS, 2),
        ("politics\n\nThe text also touches on travel.", LABELS, 2),
        ("这段文字属于sports类别", LABELS, 3),
        ("It is not travel.", LABELS, None),
        ("Yes, there is no doubt.", ("yes", "no"), 0),
        ("No, it does not.", ("yes", "no"), 1),
        ("I have no idea.", ("yes", "no"), None),
        ("Yes and no.", ("yes", "no"), None),
        ("Yes or no? The answer is no.", ("yes", "no"), 1),
        ("الإحساس إيجابي", ("سلبي", "ايجابي"), 1),
        ("It is card lost.", ("card_lost", "payment"), 0),
        ("About 2.5, so 3", ("1", "2", "3"), 2),
    ],
)
def test_labels(output, labels, position):
    assert read_choice(output, labels) == position


def test_real_gpt_answers(shared_data):
    """An answer with one label among its words means it. One that opens with two is a hedge."""
    label = "|".join(LABELS)
    kinds = Counter()
    for path in (shared_data / "sib200" / "llm-results").glob("*/*.tsv"):
        field = "gpt-4" if path.parent.name == "output_gpt4" else "gpt-3"
        for answer in {row.optional_text(field) for row in read_rows(path, ("category", field))}:
            spelt = re.sub("science (and|or|&) technology", LABELS[0], answer.lower())
            named = set(re.findall(rf"\b(?:{label})\b", spelt))
            if not named and re.search("science|technology|sport", spelt):
                # Part of a label counts only where it is announced.
                continue
            hedges = re.match(rf"[^.]{{,45}} ({label}) (and|or) ({label})\.", answer)
            if len(named) <= 1 or hedges:
                expected = LABELS.index(*named) if len(named) == 1 else None
                assert read_choice(answer, LABELS) == expected, answer
                kinds["hedge" if hedges else len(named)] += 1
    assert kinds.keys() == {0, 1, "hedge"}
