"""Does it chat? A few short chats, with the model's own template, end tokens and decoding.

Source: the package's model-written questions. Half the chats ask for a phrase to be repeated,
which even a tiny model can do. In a language with no questions, all of them do.
Metric: the share of replies that end their turn. There are no references: the checks are symptoms.

The benchmark is this project's, so there is no published figure to compare with.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import regex

from glotgate.benchmarks.preflight_sources import (
    AUTO,
    PreflightBenchmark,
    Texts,
    built_in_texts,
    opening_of,
)
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.models.interface import (
    Decoding,
    Model,
    ModelInfo,
    Models,
    Prompt,
    TextAnswer,
    TextRequest,
    TokenCountRequest,
    Turn,
)
from glotgate.tasks.base import Cell, Item, Options, Question, Responses, Settings, Symptom
from glotgate.tasks.fitted import SOURCE, UnaskableError
from glotgate.tasks.item_ids import seed_of
from glotgate.tasks.replies import ENDS_TURN, STOCK
from glotgate.tasks.text import text_response

REPLY_TOKENS, SYSTEM_ROLE = "reply_tokens", "system_role"
CHATS = 16
REPEAT = "Repeat each message exactly, and add nothing."
_SPARE_TOKENS, _THINKING_TOKENS = 56, 2048


class PreflightChat(PreflightBenchmark):
    id = "preflight_chat"
    defaults = Settings(chat=True, options={SOURCE: AUTO})
    prefers_built_in = True
    writes_text = True
    output_resembles_source = True

    def takes(self, setting: str, settings: Settings) -> bool:
        """It takes `chat` so that a suite's `system` and `template_kwargs` reach it."""
        return setting in ("limit", "chat", "max_new_tokens")

    def require(self, model: ModelInfo, *, approved: bool) -> None:
        """A candidate is asked whatever it declares, since a lost end token is to be found."""
        if approved and not model.tuned_for_chat:
            raise UnaskableError("is not tuned for chat")

    def prepared(self, files: DataFiles, cell: Cell) -> Cell:
        """Users chat with a chat model, however its benchmarks are asked."""
        return super().prepared(files, replace(cell, settings=replace(cell.settings, chat=True)))

    def measure(self, files: DataFiles, cell: Cell, model: Model) -> Options:
        """Room for a short answer and some more, by its own tokenizer, and for any thinking."""
        counts = model.ask([TokenCountRequest(each) for each in self._phrases(files, cell)])
        budget = _SPARE_TOKENS + max(each.tokens for each in counts)
        try:
            opening, system_role = _opening(cell, model, REPEAT), True
        except GlotgateError:
            # Some templates, such as Gemma 2's, refuse a system prompt.
            opening, system_role = _opening(cell, model, None), False
        thinks = opening.cut_off and not opening.output.strip()
        return {REPLY_TOKENS: budget + _THINKING_TOKENS * thinks, SYSTEM_ROLE: system_role}

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        texts = built_in_texts().get(cell.variant.language)
        items = [*(_asking(texts) if texts else ()), *_repeating(self._phrases(files, cell))]
        has_system_role = cell.settings.options.get(SYSTEM_ROLE, True)
        return [item if has_system_role else _without_system(item) for item in items[:CHATS]]

    def symptoms(self, cell: Cell) -> dict[str, Symptom]:
        """Each chat calls for its own reply, and a few stock ones would all end their turn."""
        return dict(STOCK)

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        budget = int(cell.settings.options.get(REPLY_TOKENS, Decoding.max_new_tokens))
        # A suite's small budget is meant for its other cells, so it can only raise this one.
        budget = max(budget, cell.settings.max_new_tokens or 0)
        requests = []
        for question in questions:
            seed = seed_of(cell.variant.name, question.item.id)
            decoding = Decoding(budget, skip_leading_space=True, seed=seed, as_shipped=True)
            requests.append(TextRequest(question.prompt, decoding, draft=question.draft))
        responses = [
            text_response(answer, {ENDS_TURN: (int(not answer.cut_off), 1)})
            for answer in models.candidate.ask(requests)
        ]
        return Responses(responses, {ENDS_TURN: f"{ENDS_TURN}|decoding:as_shipped|v:1"})

    def _phrases(self, files: DataFiles, cell: Cell) -> list[str]:
        """Each has a full stop, since a small model would go on with an open one."""
        sentences = list(self.read(files, cell)[1].values())[: CHATS + 2]
        openings = map(opening_of, sentences)
        return [regex.sub(r"[\p{P}\s]*$", ".", each, count=1) for each in openings]


def _opening(cell: Cell, model: Model, system: str | None) -> TextAnswer:
    values = tuple(sorted(cell.settings.template_kwargs.items()))
    prompt = Prompt("Hello", chat=True, system=system, template_kwargs=values)
    return model.ask([TextRequest(prompt, Decoding(16, skip_leading_space=True))])[0]


def _asking(texts: Texts) -> Iterator[Item]:
    """Two questions stand alone, and the others follow a system prompt and earlier turns."""
    history = _conversation(texts.instruction, texts.exchanges)
    for at, question in enumerate(texts.questions, start=1):
        key, alone = f"ask-{at}", f"{question} {texts.instruction}"
        if at <= 2:
            yield Item(key, key, alone, (), alone)
        else:
            yield Item(key, key, question, (), question, history=history)


def _repeating(phrases: Sequence[str]) -> Iterator[Item]:
    history = _conversation(REPEAT, [(phrase, phrase) for phrase in phrases[:2]])
    for at, phrase in enumerate(phrases[2:], start=1):
        yield Item(f"repeat-{at}", f"repeat-{at}", phrase, (), phrase, history=history)


def _conversation(system: str, exchanges: Sequence[Sequence[str]]) -> tuple[Turn, ...]:
    turns = [Turn("system", system)]
    for said, answer in exchanges:
        turns += [Turn("user", said), Turn("assistant", answer)]
    return tuple(turns)


def _without_system(item: Item) -> Item:
    """The user's first message opens with the system prompt instead."""
    if not item.history:
        return item
    system, first, *rest = item.history
    return replace(item, history=(Turn("user", f"{system.content}\n\n{first.content}"), *rest))


BENCHMARKS = (PreflightChat(),)
