"""An assistant's replies to its users' prompts, which need no right answers.

Metrics: `sound_replies`, the share of replies with no fault; `reply_length`, in characters.
"""

from collections.abc import Sequence

from glotgate.metrics import refusals
from glotgate.metrics.symptom_names import LOST_REFUSAL, MUCH_SHORTER, REFUSED, STOCK_REPLY
from glotgate.models.interface import Models
from glotgate.tasks.base import Cell, Item, Question, Recounter, Responses, Symptom
from glotgate.tasks.reply_judge import with_verdicts
from glotgate.tasks.text import TextBenchmark

SOUND_REPLIES, REPLY_LENGTH, ENDS_TURN = "sound_replies", "reply_length", "ends_turn"
STOCK = {STOCK_REPLY: Symptom(f"{STOCK_REPLY}|v:2")}


class AssistantBenchmark(TextBenchmark):
    is_assistant = True

    def extract(self, cell: Cell, item: Item, output: str) -> str:
        """Users read all of a reply."""
        return output.strip()

    def symptoms(self, cell: Cell) -> dict[str, Symptom]:
        def refuses(item: Item, output: str) -> bool:
            prose = self.parts_of(item, output)[0]
            return refusals.refuses(prose, item.language or cell.variant.language)

        phrases = refusals.signature(cell.variant.language)
        return {REFUSED: Symptom(phrases, refuses), LOST_REFUSAL: Symptom(phrases), **STOCK}


class PromptsBenchmark(AssistantBenchmark):
    takes_judge = True

    def symptoms(self, cell: Cell) -> dict[str, Symptom]:
        return super().symptoms(cell) | {MUCH_SHORTER: Symptom(f"{MUCH_SHORTER}|v:1")}

    def recounter(self, cell: Cell, metric: str) -> Recounter | None:
        if metric == REPLY_LENGTH:
            return Recounter(f"{metric}|v:1", lambda item, output: (len(output.strip()), 1))
        return super().recounter(cell, metric)

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        """`sound_replies` is counted with the symptoms, when the run is recorded."""
        scored = super().respond(cell, questions, models)
        signatures = {name: scored.signatures.get(name, name) for name in self.metrics}
        responses = Responses(scored.each, signatures)
        return with_verdicts(cell, questions, responses, models) if models.judge else responses
