import pytest

from glotgate.data.languages import UNDETERMINED
from glotgate.data.task_names import languages_of_task


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("belebele_yor_Latn", "yor_Latn"),
        ("global_piqa_completions_swh_latn", "swh_Latn"),
        ("mgsm_en_cot_sw", "swh_Latn"),
        ("global_mmlu_it_business", "ita_Latn"),
        ("afrimmlu_direct_amh_prompt_1", "amh_Ethi"),
        ("sib_run_prompt_1", "run_Latn"),
        ("include_base_44_chinese_applied_science", "zho_Hans"),
        ("darijammlu_accounting", "ary_Arab"),
        ("lambada_openai_mt_de", "deu_Latn"),
        ("mmmlu_ko_kr_abstract_algebra", "kor_Hang"),
        ("wmt16-de-en", "deu_Latn eng_Latn"),
        ("flores_eng_Latn-swh_Latn_prompt_1", "eng_Latn swh_Latn"),
        ("hellaswag", UNDETERMINED),
        ("my_task", UNDETERMINED),
        ("arithmetic_2da", UNDETERMINED),
        ("legalbench_contract_nli_no_licensing", UNDETERMINED),
        ("persona_believes-it-is-a-moral-patient", UNDETERMINED),
    ],
)
def test_a_name_gives_its_languages(name, codes):
    assert languages_of_task(name, {}).codes == tuple(codes.split())


def test_translations_of_one_benchmark_are_one_family():
    names = ("mgsm_direct_sw", "mgsm_direct_th", "xcopa_sw")
    swahili, thai, other = (languages_of_task(name, {}).family for name in names)

    assert swahili == thai != other


@pytest.mark.parametrize(
    ("typed", "codes"),
    [
        ("de", "deu_Latn eng_Latn"),
        ("yo", "yor_Latn"),
        ("en-ha", "eng_Latn hau_Latn"),
        ("pt-BR", "por_Latn"),
    ],
)
def test_the_users_language_outranks_the_name(typed, codes):
    assert languages_of_task("wmt16-de-en", {"wmt*": typed}).codes == tuple(codes.split())
