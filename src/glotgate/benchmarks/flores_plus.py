"""FLORES+ (Open Language Data Initiative): FLORES-200, corrected and with more languages.

Source: `openlanguagedata/flores_plus`, which is gated, as `<split>/<variety>.jsonl`. Scores
`devtest`, 1,012 sentences, in 221 varieties; shots are the first of `dev`. CC BY-SA 4.0. English to
and from every variety is listed, and a suite may name any pair.
Prompt and metrics: as for FLORES-200, with the same departures. A variety that has no `dev` takes
its shots from the other sentences of `devtest`.
"""

from functools import partial

from glotgate.benchmarks.flores200 import Flores200, translation_items
from glotgate.data.languages import language, published_in
from glotgate.data.missing import read_each
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import read_rows
from glotgate.errors import GlotgateError
from glotgate.tasks.base import Cell, Item

# How it differs from FLORES-200. A language keeps the code that it has there.
DROPPED = ("aka_Latn", "kon_Latn", "twi_Latn", "tzm_Tfng")
FILE_NAMES = {
    "ajp_Arab": "apc_Arab_sout3123",
    "apc_Arab": "apc_Arab_nort3139",
    "est_Latn": "ekk_Latn",
    "grn_Latn": "gug_Latn",
    "tgl_Latn": "fil_Latn",
    "zho_Hans": "cmn_Hans",
    "zho_Hant": "cmn_Hant",
}
# With the name that a prompt gives each.
ADDED = {
    "apd_Arab": "Sudanese Arabic",
    "arg_Latn": "Aragonese",
    "cat_Latn_vale1252": "Valencian",
    "chv_Cyrl": "Chuvash",
    "kaa_Latn": "Karakalpak",
    "khk_Mong": "Halh Mongolian (Mongolian script)",
    "kjh_Cyrl": "Khakas",
    "ktu_Latn": "Kituba",
    "lld_Latn": "Ladin",
    "lld_Latn_gard1241": "Ladin (Gardena)",
    "mfe_Latn": "Mauritian Creole",
    "mhr_Cyrl": "Meadow Mari",
    "myv_Cyrl": "Erzya",
    "nob_Latn_radical": "Norwegian Bokmål (radical)",
    "nqo_Nkoo": "N'Ko",
    "oci_Latn_aran1260": "Aranese",
    "twi_Latn_akua1239": "Akuapem Twi",
    "twi_Latn_asan1239": "Asante Twi",
    "tyv_Cyrl": "Tuvan",
    "vmw_Latn": "Makhuwa",
    "zgh_Tfng": "Standard Moroccan Tamazight",
}
WITHOUT_DEV = {"cat_Latn_vale1252", "kaa_Latn", "khk_Mong"}
_KEPT = {
    code: language(code).prompt_name for code in published_in("flores200") if code not in DROPPED
}
# Their names, by a language code that may have a suffix.
VARIETIES = dict(sorted((_KEPT | ADDED).items()))


class FloresPlus(Flores200):
    id = "flores_plus"
    dataset = Dataset(
        "flores_plus",
        "openlanguagedata/flores_plus",
        "CC BY-SA 4.0",
        "NLLB Team, 2022, and the Open Language Data Initiative",
    )
    languages = tuple(VARIETIES)

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        has_dev = WITHOUT_DEV.isdisjoint(cell.variant.name.split("-"))
        return self.read(files, cell, "dev" if has_dev else "devtest")

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        source, target = cell.variant.name.split("-")
        texts, references = read_each(partial(self._sentences, files, split), (source, target))
        if unmatched := texts.keys() ^ references.keys():
            raise GlotgateError(
                f"The {split} files of FLORES+ in {source} and {target} do not line up: only one "
                f"has the id {min(unmatched)}. Download them again."
            )
        pairs = {f"{split}-{at}": (texts[at], references[at]) for at in sorted(texts)}
        whole = {key: pair for key, pair in pairs.items() if all(pair)}
        return translation_items(cell, whole, VARIETIES[source], VARIETIES[target])

    def _sentences(self, files: DataFiles, split: str, variety: str) -> dict[int, str]:
        """By id. That of a row which is left out is empty, so that the files still line up."""
        path = files.path(self.dataset, f"{split}/{FILE_NAMES.get(variety, variety)}.jsonl")
        rows = read_rows(path, ("id", "text"))
        sound = files.odd_rows.skipping(
            rows, lambda row: (row.integer("id"), row.text("text").strip()), lambda one: str(one[0])
        )
        return {row.integer("id"): "" for row in rows} | dict(sound)


BENCHMARKS = (FloresPlus(),)
