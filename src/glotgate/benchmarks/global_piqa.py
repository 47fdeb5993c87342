"""Global PIQA (Chang et al., 2025; arXiv 2510.24081): common sense, written by native speakers.

Source: `mrlbenchmarks/global-piqa-nonparallel`, `data/nonparallel_<variety>.tsv`; 100 items in each
of 136 varieties. CC BY-SA 4.0, and not to be trained on. There are no shots.
Prompt: lm-evaluation-harness's `global_piqa_nonparallel_cloze`, with the two solutions scored. With
generated answers, its `global_piqa_nonparallel_generation`.
Metrics: accuracy with log-probabilities divided by length; plain accuracy.

Departures: length is in characters, and lm-eval's `acc_bytes` is not reported. Generation is
greedy, where lm-eval samples, and the letter is read as for every other benchmark.
"""

from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks.base import Cell, Item, Settings, Variant
from glotgate.tasks.choice import LETTERS, ChoiceBenchmark, position_in
from glotgate.tasks.item_ids import numbering_repeats, text_id

# fmt: off
VARIETIES = (
    "acm_arab", "acq_arab", "aeb_arab", "afb_arab", "als_latn", "amh_ethi", "apc_arab_jord",
    "apc_arab_leba", "apc_arab_pale", "apc_arab_syri", "arb_arab", "arq_arab", "ars_arab",
    "ary_arab", "arz_arab", "asm_beng", "azj_latn", "bam_latn", "bcc_arab", "bel_cyrl", "ben_beng",
    "ben_latn", "bgc_deva", "bho_deva", "bos_latn", "bra_deva", "bsk_arab", "btx_latn", "bul_cyrl",
    "cat_latn", "ces_latn", "ckb_arab", "ckm_latn", "cls_deva", "cmn_hans", "cmn_hant", "dan_latn",
    "deu_latn", "dhd_deva", "dje_latn", "ekk_latn", "ekp_latn", "ell_grek", "eng_latn", "eus_latn",
    "fao_latn", "fin_latn", "fra_latn_cana", "fra_latn_fran", "glg_latn", "guj_gujr", "hau_latn",
    "haw_latn", "heb_hebr", "hin_deva", "hin_latn", "hrv_latn", "hun_latn", "hye_armn", "ibo_latn",
    "idu_latn", "ind_latn", "isl_latn", "iso_latn", "ita_latn", "jav_latn", "jpn_jpan", "kan_knda",
    "kan_latn", "kat_geor", "kaz_cyrl", "kin_latn", "kir_cyrl", "kor_hang", "lin_latn", "lit_latn",
    "luo_latn", "mal_mlym", "mar_deva", "mkd_cyrl", "mni_beng", "mni_mtei", "nag_latn", "nld_latn",
    "nno_latn", "nob_latn", "npi_deva", "ory_orya", "pan_guru", "pcm_latn", "pes_arab", "plt_latn",
    "pol_latn", "por_latn_braz", "por_latn_port", "ron_latn", "rus_cyrl", "rwr_deva", "sin_latn",
    "sin_sinh", "slk_latn", "slk_latn_sari", "slv_latn", "slv_latn_cerk", "slv_latn_prle",
    "snd_arab", "snd_deva", "spa_latn_mexi", "spa_latn_peru", "spa_latn_spai", "srp_cyrl",
    "srp_cyrl_torl", "srp_latn", "srp_latn_torl", "sun_latn", "swe_latn", "swh_latn", "swv_deva",
    "tam_latn", "tam_taml", "tel_latn", "tel_telu", "tgl_latn", "tha_thai", "tur_latn", "uig_arab",
    "ukr_cyrl", "urd_arab", "urd_latn", "urh_latn", "uzn_latn", "vie_latn", "yor_latn", "yue_hant",
    "zsm_latn", "zul_latn",
)
# fmt: on
# Where FLORES-200, and so this project, has another code.
RENAMED = {"cmn": "zho", "ekk": "est"}


def question(situation: str, first: str, second: str) -> str:
    return (
        "Given the following situation, which option is more likely to be correct?\n\n"
        f"Situation:\n{situation} ...\n\nOption A: {first}\n\nOption B: {second}\n\n"
        'Your response should end with "The best answer is: [answer_letter]" '
        "where [answer_letter] is one of A or B."
    )


def _variant(variety: str) -> Variant:
    """`spa_latn_mexi` is named `spa_Latn_mexi`, and counts as Spanish."""
    spoken, script, *place = variety.split("_")
    code = f"{RENAMED.get(spoken, spoken)}_{script.title()}"
    return Variant("_".join([code, *place]), code)


VARIETY_OF = {_variant(variety): variety for variety in VARIETIES}


class GlobalPiqa(ChoiceBenchmark):
    id = "global_piqa"
    dataset = Dataset(
        "global_piqa", "mrlbenchmarks/global-piqa-nonparallel", "CC BY-SA 4.0", "Chang et al., 2025"
    )
    # A generated answer ends with its letter, so it needs room for what comes before.
    defaults = Settings(max_new_tokens=2048)
    metrics = ("accuracy_norm", "accuracy")
    continues_text = True

    def variants(self) -> list[Variant]:
        return list(VARIETY_OF)

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        path = files.path(self.dataset, f"data/nonparallel_{VARIETY_OF[cell.variant]}.tsv")
        rows = read_rows(path, ("prompt", "solution0", "solution1", "label"))
        return numbering_repeats(files.odd_rows.skipping(rows, lambda row: _item(row, cell)))


def _item(row: DataRow, cell: Cell) -> Item:
    label, situation = position_in(row, "label", 2), row.text("prompt")
    solutions = (row.text("solution0"), row.text("solution1"))
    generated = cell.settings.answers == "generated"
    choices = LETTERS[:2] if generated else solutions
    # Named by their text, since no two languages share an item.
    return Item(
        id=text_id(situation, *solutions),
        cluster=text_id(situation),
        prompt=question(situation, *solutions) if generated else situation,
        references=(choices[label],),
        source=situation,
        choices=choices,
    )


BENCHMARKS = (GlobalPiqa(),)
