import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from glotgate.data import languages
from glotgate.data.languages import all_languages, is_code, language, published_in, resolve
from glotgate.errors import GlotgateError
from glotgate.suites.catalog import BENCHMARKS


@pytest.mark.parametrize(
    ("code", "spellings"),
    {
        "yor_Latn": ["yor_Latn", "YOR-latn", "yor", "yo", "Yoruba", " yorùbá "],
        "ary_Arab": ["Darija", "ary", "moroccan arabic", "ar-MA"],
        "swh_Latn": ["swa", "sw", "swh"],
        "zho_Hans": ["zh", "ZH-cn"],
        "hin_Deva": ["hi", "hin", "Hindi"],
    }.items(),
)
def test_what_users_type_is_resolved(code, spellings):
    assert {resolve(text) for text in spellings} == {code}


TAGS = {
    "por_Latn": ["pt-BR", "pt_PT", "PT-br", "por-BR"],
    "swh_Latn": ["sw_KE", "sw-CD", "swa_Latn", "sw-Latn-TZ"],
    "srp_Latn": ["sr-Latn", "sr_RS.UTF-8@latin", "sr-Latn-RS"],
    "srp_Cyrl": ["sr-RS", "sr-Cyrl"],
    "zho_Hant": ["zh-Hant-TW", "zh_HK", "zh_TW.Big5", "cmn-Hant-TW", "zh-Hant-CN"],
    "zho_Hans": ["zh-SG", "zh-Hans-TW", "cmn", "zh_CN.UTF-8"],
    "yue_Hant": ["yue-HK", "zh-yue"],
    "tgl_Latn": ["fil_Latn", "fil-PH", "tl-PH"],
    "ary_Arab": ["ar-MA", "ar_MA.UTF-8", "ar-Arab-MA", "ary-MA"],
    "ary_Latn": ["ar-Latn-MA"],
    "arb_Arab": ["ar-SA", "ar-EG", "ar-001"],
    "eng_Latn": ["en_US.UTF-8", "en-GB-oxendict", "en-US-u-ca-gregory", "en-x-mine"],
    "spa_Latn": ["es-419"],
    "kor_Hang": ["ko-KR", "ko-Kore"],
    "pnb_Arab": ["pa-PK", "pa-Arab-PK"],
    "prs_Arab": ["fa_AF.UTF-8"],
    "gle_Latn": ["ga-IE"],
    "twi_Latn": ["tw-GH"],
    "ind_Latn": ["in-ID"],
    "nob_Latn": ["no-NO"],
    "zsm_Latn": ["ms-MY"],
    "hin_Latn": ["hi-Latn"],
    "bre_Latn": ["br-FR"],
}


def test_tags_and_locales_are_resolved():
    expected = {tag: code for code, tags in TAGS.items() for tag in tags}
    assert {tag: resolve(tag) for tag in expected} == expected


@pytest.mark.parametrize("text", ["und", "x-mine", "C.UTF-8", "zz-BR", "en-Abcd", "", "-"])
def test_what_names_no_language_is_refused(text):
    with pytest.raises(GlotgateError, match="Unknown language"):
        resolve(text)


def test_a_tag_never_stands_for_another_script():
    with pytest.raises(GlotgateError, match="nothing in srp_Latn"):
        resolve("sr-Latn", published_in("flores200"))
    assert resolve("fil-PH", ["fil_Latn"]) == "fil_Latn"


def test_a_pair_may_be_of_tags():
    flores = BENCHMARKS["flores200"]
    assert flores.variant("pt-BR-en").name == "por_Latn-eng_Latn"
    assert flores.variant("en_US-zh-Hant-TW").name == "eng_Latn-zho_Hant"


def test_ordinary_names_do_not_load_the_library_of_tags():
    code = "import sys, glotgate.data.languages as l; l.resolve('yo'); print(*sys.modules)"
    assert "langcodes" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_an_ambiguous_name_lists_the_options_until_only_one_is_present():
    with pytest.raises(GlotgateError, match=r"ambiguous.*zho_Hans.*zho_Hant"):
        resolve("Chinese")
    assert resolve("Chinese", ["eng_Latn", "zho_Hant"]) == "zho_Hant"


def test_a_typo_is_told_from_an_absent_language():
    with pytest.raises(GlotgateError, match="Did you mean Yoruba"):
        resolve("Yorbua")
    with pytest.raises(GlotgateError, match=r"nothing in yor_Latn \(Yoruba\).*eng_Latn"):
        resolve("yo", ["eng_Latn"])


def test_every_row_is_well_formed_and_found_by_its_code_and_name():
    rows = Path(languages.__file__).with_suffix(".tsv").read_text("utf-8").splitlines()
    assert len(all_languages()) == len(rows) - 1
    for code, entry in all_languages().items():
        assert is_code(code)
        assert entry.region
        assert not is_code(entry.name)
        assert resolve(code.upper()) == code
        # "ga" is also the code of Irish.
        assert entry.name == "Ga" or resolve(entry.name) == code


def test_the_table_has_every_language_of_every_benchmark():
    assert [len(published_in(name)) for name in ("belebele", "flores200", "sib200")] == [
        122,
        204,
        205,
    ]
    used = {variant.language for each in BENCHMARKS.values() for variant in each.variants()}
    assert used <= all_languages().keys()


def test_codes_and_names_are_those_of_lm_eval():
    tasks = Path(find_spec("lm_eval").origin).parent / "tasks"
    belebele = {path.stem[9:] for path in (tasks / "belebele").glob("belebele_???_????.yaml")}
    assert belebele == set(published_in("belebele"))
    yaml = pytest.importorskip("yaml")
    paths = list((tasks / "afrobench/flores/prompt_1/english-african").glob("*.yaml"))
    assert len(paths) > 50
    for path in paths:
        name = re.search(r"\n(.*): $", yaml.safe_load(path.read_bytes())["doc_to_text"])[1]
        assert language(path.stem[-8:]).name == name
