"""DarijaAlpacaEval (Shang et al., 2024; arXiv 2409.17912): following instructions, by a judge.

Source: `MBZUAI-Paris/DarijaAlpacaEval`, `data/test-00000-of-00001.parquet`, 805 instructions.
CC BY-NC-SA 4.0. Its columns are unverified: AlpacaEval's `instruction` is expected, and the option
`field` names another.
Prompt: the instruction alone. The answer is sampled.
Opponent: the answers that the option `opponent` names. The paper's are Jais-13B-Chat's.
Metrics: see `judged.py`.

Departures: as for `darija_summary_judged`. The paper gives no length; 512 tokens are allowed.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from glotgate.benchmarks.darija import CREDIT, DARIJA, END_OF_TURN, read_split
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.errors import GlotgateError, quoted
from glotgate.files import write_whole
from glotgate.hashing import fingerprint
from glotgate.models.interface import Model, Models
from glotgate.tasks.base import Cell, Item, Question, Responses, Settings
from glotgate.tasks.item_ids import distinct, numbering_repeats, text_id
from glotgate.tasks.judged import JUDGE_OPTIONS, JudgedBenchmark
from glotgate.tasks.selection import limited

JUDGE_PROMPT = """\
Below are a request in Moroccan Darija and two answers to it. Decide which answer is better.

- Relevance: it does what was asked, correctly. Length is no merit in itself.
- Language: it is fluent Darija, not Standard Arabic or another language, unless that was asked for.
- Culture: its examples, tone and assumptions suit a reader in Morocco.

<request>
{source}
</request>

<answer A>
{first}
</answer A>

<answer B>
{second}
</answer B>
"""


class DarijaAlpacaEval(JudgedBenchmark):
    id = "darija_alpaca_eval"
    dataset = Dataset(
        "darija_alpaca_eval", "MBZUAI-Paris/DarijaAlpacaEval", "CC BY-NC-SA 4.0", CREDIT
    )
    judge_prompt = JUDGE_PROMPT
    defaults = Settings(
        stop=END_OF_TURN,
        max_new_tokens=512,
        temperature=1.0,
        options={**JUDGE_OPTIONS, "opponent": "", "save_answers": "", "field": "instruction"},
    )
    languages = (DARIJA,)

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        field = str(cell.settings.options["field"])
        rows = read_split(files, self.dataset, "data/test", field)
        texts = files.odd_rows.skipping(rows, lambda row: row.text(field))
        items = numbering_repeats(
            [Item(text_id(text), text_id(text), text, (), text) for text in texts]
        )
        return _opposed(cell, items) if cell.settings.options["opponent"] else items

    def opponent(self, cell: Cell) -> str:
        return fingerprint(_read_opponent(cell))

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        if path := cell.settings.options["save_answers"]:
            self._save(Path(str(path)), cell, questions, models.candidate)
            raise GlotgateError(
                f"{cell.id} saved {len(questions)} answers to {path} and judged nothing. "
                "To judge other models against them, rename the option save_answers to opponent."
            )
        if not cell.settings.options["opponent"]:
            raise GlotgateError(
                f"{cell.id} needs an opponent. Set its option `opponent` to another run's results "
                "folder, or to a file with the fields instruction and output. To make such a file, "
                "run the opposing model with the option `save_answers` set to a .jsonl path."
            )
        return super().respond(cell, questions, models)

    def _save(self, path: Path, cell: Cell, questions: Sequence[Question], model: Model) -> None:
        if path.exists():
            raise GlotgateError(f"{path} exists. Remove it, or give save_answers another path.")
        answered = zip(questions, self.generate(cell, questions, model), strict=True)
        rows = [{"id": asked.item.id, "output": answer.output} for asked, answer in answered]
        try:
            write_whole(path, "".join(json.dumps(row) + "\n" for row in rows))
        except OSError as error:
            raise GlotgateError(f"Cannot write {path}: {error.strerror}.") from error


def _opposed(cell: Cell, items: Sequence[Item]) -> list[Item]:
    """The items that the cell has, each with the opponent's answer as its reference."""
    answers, items = _read_opponent(cell), limited(items, cell.settings.limit)
    if missing := [item for item in items if item.id not in answers]:
        raise GlotgateError(
            f"{cell.settings.options['opponent']} lacks answers to {len(missing)} of {len(items)} "
            f"instructions, such as {quoted(missing[0].source)}. Run the opponent without --limit."
        )
    return [replace(item, references=(answers[item.id],)) for item in items]


def _read_opponent(cell: Cell) -> dict[str, str]:
    """By item id, from a file or from a results folder."""
    path = Path(str(cell.settings.options["opponent"]))
    if path.is_dir():
        path = path / "items" / f"{cell.id}.jsonl"
    rows = read_rows(path, ("output",))
    outputs = [row.optional_text("output").strip() for row in rows]
    if 2 * outputs.count("") > len(outputs):
        raise GlotgateError(f"Most answers in {path} are empty, so any model would beat them.")
    return dict(zip(distinct(map(_answered, rows)), outputs, strict=True))


def _answered(row: DataRow) -> str:
    if row.get("instruction") is None and row.get("id") is not None:
        return row.text("id").strip()
    return text_id(row.text("instruction"))


BENCHMARKS = (DarijaAlpacaEval(),)
