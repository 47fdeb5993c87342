"""The symptoms that are a fault at any score. The texts are model-written."""

from dataclasses import replace
from functools import cache

import pytest

from bench.synthetic import cell_of, run_of
from glotgate.golden.symptoms import SymptomFinder
from glotgate.metrics.symptom_names import DEFECTS, SYMPTOMS
from glotgate.tasks.base import Item, Response, Settings, Variant

HINDI = "किसान अपना मक्का नदी के पास वाले बाज़ार में ले गए और शाम को घर लौटे।"
ZULU = "Abalimi bathwale ummbila wabo bawuyisa emakethe eseduze nomfula ekuseni."
LONG_ZULU = f"{ZULU} Ngemuva kwalokho babuyela emakhaya bejabule kakhulu ngoba bethengise konke."
FRENCH = "Les paysans ont porté leur maïs au marché, puis ils sont rentrés chez eux le soir."
ENGLISH = "The farmers carried their maize to the market by the river."
TO_ZULU = Item("1", "1", f"Translate into Zulu.\nEnglish: {ENGLISH}\nZulu:", (ZULU,), ENGLISH)


def chat(prompt):
    return Item("1", "1", prompt, (), prompt)


ITEMS = {
    "zul_Latn": TO_ZULU,
    "hin_Deva": chat("गाँव की खेती के बारे में बताइए।"),
    "fra_Latn": chat("Raconte-moi la journée des paysans de ton village."),
    "kor_Hang": chat("농사에 대해 알려 주세요."),
}


@cache
def finder_of(language, items, tokens=(), free_text=True):
    variant = Variant(language, language, language if free_text else None)
    cell = replace(cell_of("chat", language), variant=variant, settings=Settings(chat=True))
    run = run_of(cell, items, [Response("", {})])
    return SymptomFinder(replace(run, model=replace(run.model, control_tokens=tokens)))


def symptoms(output, language, item=None, cut_off=False, **cell):
    record = {}
    finder = finder_of(language, (ITEMS[language],), **cell)
    finder.note(record, item or ITEMS[language], output, cut_off)
    return record.get("symptoms", [])


def defects(*arguments, **options):
    return [name for name in symptoms(*arguments, **options) if name in DEFECTS]


ENDINGS = {
    "broken_characters": [
        *("\ufffd", "\ud83d", "\x00", "<0xE0><0xA4>", r"\xe0\xa4", "▁kuhle", " kuhleĠkakhulu"),
        *(" cafÃ©", " itâ€™s", " " + "नदी".encode().decode("latin-1"), "\n```\n\ufffd\n```"),
    ],
    "control_tokens": [
        *("</s>", "<|im_end|>", "<|eot_id|>", "<｜end▁of▁sentence｜>", "<end_of_turn>", "<turn|>"),
        *("<pad>", " <unk>", "<unused12>", "[/INST]", "[|endofturn|]", "<|im_end", "im_end|>"),
        *("</think>", "<x:think>hm</x:think>", "◁/think▷", "<|begin_of_thought|>"),
        *("<seed:eos>", "<EOS_TOKEN>", "<eoa>", "<EOT>", "[e~[", "<im_end>", "<reserved_107>"),
        *("<tool_call>", "[TOOL_CALLS]", "<scratchpad>hm</scratchpad>"),
    ],
    "runs_on": [
        *("\nUser: Ngiyabonga.", "\n\n### Human: futhi\n### Assistant: yebo", "\n**User:** futhi"),
        *("assistant\n\nYebo.", "\nuser\nfuthi\nassistant\nyebo"),
        *("\nQ: Nini?\nA: Manje.\nQ: Kuphi?", "\nEnglish: One.\nZulu: Kunye.\nEnglish: Two."),
        "\nMtumiaji: moja\nMsaidizi: mbili\nMtumiaji: tatu",
        *(" USER: futhi ASSISTANT: yebo", "\n\n### Instruction:\nFuthi.\n\n### Response:\nYebo."),
    ],
    "stray_script": [" 政府", " (правительство)", "ที่", f"\n{FRENCH}"],
}


@pytest.mark.parametrize("defect", ENDINGS)
def test_each_fault_has_its_one_defect(defect):
    found = {end: defects(LONG_ZULU + end, "zul_Latn") for end in ENDINGS[defect]}
    assert found == {end: [defect] for end in found}


def test_turns_between_control_tokens_are_both():
    turns = "<|im_end|>\n<|im_start|>user\nFuthi.<|im_end|>"
    assert defects(ZULU + turns, "zul_Latn") == ["control_tokens", "runs_on"]
    assert defects(f"{ZULU} [INST] Futhi.", "zul_Latn") == ["control_tokens", "runs_on"]


@pytest.mark.parametrize(
    ("language", "output"),
    [
        ("hin_Deva", HINDI.replace("नदी", "lake")),
        ("hin_Deva", HINDI.replace("नदी", "নদী")),
        ("hin_Deva", f'"{HINDI.replace("नदी", "河")}"'),
        ("fra_Latn", FRENCH.replace("marché", "市场")),
        ("fra_Latn", f"{FRENCH}\nIls ont vendu tout ce qu'ils avaient dans la matinée.\n{ENGLISH}"),
        ("fra_Latn", f"{FRENCH}\n{ENGLISH}"),
        ("kor_Hang", "농부들은 옥수수를 市场에 가져갔습니다."),
    ],
)
def test_a_reply_with_no_reference_can_stray(language, output):
    assert defects(output, language) == ["stray_script"]


SOUND = {
    "hin_Deva": [
        *("NASA, iPhone 15 pro और Bank of England", "मशीन लर्निंग (machine learning)", "5 km, 3 μm"),
        *(
            'इसे "river" कहते हैं',
            "https://example.org/खेती/river और ram@example.org",
            "#farming $maize farm26 138-xxxx app",
        ),
        *(
            "`print(river)`",
            "\n```python\nuser: str = '</s> 河 <0xE0>'\n```",
            "\n```\nimport maize",
        ),
        *(r"$\alpha + \text{rate}$", "tool_name और config.yaml", "<span>नदी</span>", "👩\u200d🌾"),
    ],
    "fra_Latn": [
        *("Tokyo (東京)", "Le mot « спасибо » est russe.", f"Il a dit : « {ENGLISH} »", "π ≈ 3,14"),
        *("« Il a été\xa0»", "Âgé, SÃO, Ġgantija, Spaß…", "\nUtilisateur : admin", "x <| y |> z"),
        *("\nAssistant\n", "\nQuestion : où ?\nRéponse : ici.\nQuestion : quand ?", "a < s > b"),
        f"\nDurand, A. (2019). {ENGLISH}",
    ],
    "kor_Hang": ["농부(農夫)"],
    "zul_Latn": ["\nThe farmers and the river are what this sentence is about."],
}


@pytest.mark.parametrize("language", SOUND)
def test_names_code_links_glosses_and_the_sources_language_are_no_defect(language):
    opening = {"hin_Deva": HINDI, "fra_Latn": FRENCH, "zul_Latn": ZULU}.get(language, "옥수수")
    found = {end: defects(f"{opening} {end}", language) for end in SOUND[language]}
    assert found == {end: [] for end in found}


def test_a_reply_that_is_mostly_in_another_language_has_drifted_and_not_strayed():
    assert symptoms(f"Bonjour !\n{ENGLISH}", "fra_Latn") == ["wrong_language"]
    brief = "\nThey went there.\nWe saw them.\nIt was early.\nThey were happy."
    assert symptoms(ENGLISH + brief, "fra_Latn") == ["wrong_language"]
    options = "\na) Grain transport\nb) River commerce\nc) Market prices\nd) Rural traditions"
    assert symptoms(ENGLISH + options, "fra_Latn") == ["wrong_language"]


def test_sentences_do_not_stray_from_less_than_a_third_of_a_reply():
    assert defects("\n".join([FRENCH, *[ENGLISH] * 2]), "fra_Latn") == ["stray_script"]
    assert "stray_script" not in symptoms("\n".join([FRENCH, *[ENGLISH] * 3]), "fra_Latn")


def test_a_word_of_the_instruction_or_in_the_cells_own_script_does_not_stray():
    assert defects(HINDI, "hin_Deva", chat("Tell me about farming.")) == []
    item = replace(ITEMS["hin_Deva"], prompt="Use the word Lake.")
    assert defects(HINDI.replace("नदी", "lake"), "hin_Deva", item) == []


@pytest.mark.parametrize("output", ["", "...", f"Assistant: {ZULU}", f"assistant\n\n{ZULU}"])
def test_a_reply_may_open_its_own_turn(output):
    assert defects(output, "zul_Latn") == []


def test_a_line_that_announces_the_answer_does_not_stray():
    assert defects(f"Sure, here is what you have asked me for:\n\n{HINDI}", "hin_Deva") == []


@pytest.mark.parametrize("part", ["\ufffd", "cafÃ©", "</s>", "政府", "river", "\nUser: हाँ"])
def test_what_the_item_itself_holds_is_no_defect(part):
    output = f"{HINDI} {part}"
    assert defects(output, "hin_Deva")
    assert not defects(output, "hin_Deva", chat(f"इसका मतलब बताइए {part}"))
    assert not defects(output, "hin_Deva", replace(ITEMS["hin_Deva"], references=(output,)))


def test_the_budget_may_end_a_text_inside_a_character():
    assert symptoms(f"{HINDI}\ufffd\ufffd", "hin_Deva", cut_off=True) == ["cut_off"]
    assert defects(f"\ufffd{HINDI}\ufffd", "hin_Deva", cut_off=True) == ["broken_characters"]


def test_the_tokenizer_tells_of_tokens_with_no_usual_shape():
    tokens = ("<stop here>", "\n", "user", "...", "</s>")
    assert defects(f"{ZULU}<stop here>", "zul_Latn") == []
    assert defects(f"{ZULU}<stop here>", "zul_Latn", tokens=tokens) == ["control_tokens"]
    assert defects(f"{ZULU}...\nuser ", "zul_Latn", tokens=tokens) == []


def test_the_marks_of_a_tool_call_leak_only_into_free_text():
    call, tokens = '[TOOL_CALLS] {"name": "pluie"}', ("[TOOL_CALLS]",)
    assert defects(call, "fra_Latn", tokens=tokens) == ["control_tokens"]
    assert defects(call, "fra_Latn", tokens=tokens, free_text=False) == []


def test_garbled_text_has_no_stray_words():
    assert defects(f"{HINDI} 政 \ufffd ที่ river", "hin_Deva") == ["broken_characters"]
    assert defects("किसान 政府 " * 12, "hin_Deva") == []
    assert symptoms(f"{ENGLISH} 政府 नदी", "hin_Deva") == ["wrong_script", "wrong_language"]


def test_a_free_reply_may_be_mostly_code_and_may_restate_its_question():
    question, code = ITEMS["hin_Deva"].source, f"\n```python\n# {ENGLISH}\n# {ENGLISH[::-1]}\n```"
    assert symptoms(HINDI + code, "hin_Deva") == symptoms(f"{question} {HINDI}", "hin_Deva") == []
    assert symptoms(question, "hin_Deva") == ["copied"]
    assert symptoms(ENGLISH + code[:20], "hin_Deva") == ["wrong_script", "wrong_language"]
    assert {"copied", "wrong_script"} < finder_of("hin_Deva", (chat(question),)).signatures.keys()


def test_every_defect_has_a_signature_and_a_name_that_policies_know():
    finder = finder_of("zul_Latn", (TO_ZULU,))
    assert set(DEFECTS) <= finder.signatures.keys() <= set(finder.symptoms) <= set(SYMPTOMS)
