"""MGSM (Shi et al., 2022; arXiv 2210.03057): 250 of GSM8K's problems, in 11 languages.

Source: `juletxara/mgsm`, `<language>/test-00000-of-00001.parquet`; shots are the 8 worked
exemplars in `train`. The makers' `mgsm_<language>.tsv` is read too, with the constants of their
`exemplars.py` as `exemplars.json`. CC BY-SA 4.0 on the Hub; CC BY 4.0 from the makers.
Prompt: lm-evaluation-harness's `mgsm_native_cot`, which labels both parts in the language.
Metric: whether the last number of the output is the answer.

Departures: numbers are compared as numbers, in any script's digits. The Russian label has the
space that the exemplars have and lm-eval lacks. Shots are in their published order.
"""

import json
from pathlib import Path

from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import read_rows, read_text
from glotgate.errors import GlotgateError
from glotgate.tasks import maths
from glotgate.tasks.base import Cell, Item, Settings
from glotgate.tasks.maths import Labels, MathsBenchmark

LANGUAGES = {
    "ben_Beng": ("bn", Labels("প্রশ্ন:", "ধাপে ধাপে উত্তর:")),
    "deu_Latn": ("de", Labels("Frage:", "Schritt-für-Schritt-Antwort:")),
    "eng_Latn": ("en", maths.ENGLISH_LABELS),
    "fra_Latn": ("fr", Labels("Question :", "Réponse étape par étape :")),
    "jpn_Jpan": ("ja", Labels("問題：", "ステップごとの答え:")),
    "rus_Cyrl": ("ru", Labels("Задача:", "Пошаговое решение:")),
    "spa_Latn": ("es", Labels("Pregunta:", "Respuesta paso a paso:")),
    "swh_Latn": ("sw", Labels("Swali:", "Jibu la Hatua kwa Hatua:")),
    "tel_Telu": ("te", Labels("ప్రశ్న:", "దశలవారీగా సమాధానం:")),
    "tha_Thai": ("th", Labels("โจทย์:", "คำตอบทีละขั้นตอน:")),
    "zho_Hans": ("zh", Labels("问题：", "逐步解答:")),
}
# A model that starts on a problem of its own has finished, whichever language it starts in.
STOP = (*(labels.question for _, labels in LANGUAGES.values()), *maths.END_OF_TURN)


class Mgsm(MathsBenchmark):
    id = "mgsm"
    dataset = Dataset("mgsm", "juletxara/mgsm", "CC BY-SA 4.0", "Shi et al., 2022")
    corpus = "mgsm"
    defaults = Settings(stop=STOP, max_new_tokens=256)
    languages = LANGUAGES

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        short, labels = LANGUAGES[cell.variant.language]
        path = files.path(self.dataset, f"{short}/test-00000-of-00001.parquet", f"mgsm_{short}.tsv")
        header = ("question", "answer") if path.suffix == ".tsv" else None
        rows = read_rows(path, ("question",), header=header)
        return maths.published_problems(files, rows, labels)

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        short, labels = LANGUAGES[cell.variant.language]
        path = files.path(self.dataset, f"{short}/train-00000-of-00001.parquet", "exemplars.json")
        if path.suffix == ".json":
            return _makers_exemplars(path, short, labels)
        return maths.published_exemplars(files, read_rows(path, ("question",)), labels)


def _makers_exemplars(path: Path, short: str, labels: Labels) -> list[Item]:
    try:
        constants = json.loads(read_text(path))
        answers = constants["EXEMPLAR_NUMBER_ANSWERS"]
        return [
            maths.exemplar(int(key), labels, pair["q"], pair["a"], str(answers[int(key) - 1]))
            for key, pair in constants["MGSM_EXEMPLARS"][short].items()
        ]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise GlotgateError(
            f"{path} should be a JSON object with the constants of MGSM's exemplars.py: "
            f"EXEMPLAR_NUMBER_ANSWERS, and MGSM_EXEMPLARS with an entry for {short!r}."
        ) from error


BENCHMARKS = (Mgsm(),)
