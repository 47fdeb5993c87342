"""`glotgate show`: what the model is sent for one item, and what is scored."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from glotgate.cli.listening import requests_of
from glotgate.cli.selection import files_of, golden_of, project_of
from glotgate.data.json_values import written
from glotgate.data.languages import resolve
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError, unknown
from glotgate.models import layout
from glotgate.models.interface import (
    ChoiceRequest,
    LikelihoodRequest,
    ModelInfo,
    TextRequest,
    TokenCountRequest,
)
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.starting import SAMPLE_MODEL
from glotgate.report.formats import count, printable
from glotgate.settings import Project
from glotgate.suites.chat_mode import settled
from glotgate.suites.suite import Suite
from glotgate.tasks.base import Cell, Question
from glotgate.tasks.fitted import FittedBenchmark, with_options
from glotgate.tasks.running import questions_of

if TYPE_CHECKING:
    from glotgate.models.local.encoding import Encoder

Shown = ChoiceRequest | TextRequest | TokenCountRequest


def run(arguments: argparse.Namespace) -> int:
    project = project_of(arguments)
    suite = _suite_of_one(project, arguments.suite, arguments.cell)
    [cell] = suite.overridden(shots=arguments.shots, chat=arguments.chat).cells
    name = arguments.model or (SAMPLE_MODEL if suite.notice else "")
    encoder = _encoder(name, arguments) if name else None
    old = golden_of(arguments, project, suite).read(cell.id)
    model = ModelInfo("none", {}, tuned_for_chat=bool(encoder and encoder.tuned_for_chat))
    cell = settled(cell, old.header.settings["chat"] if old else None, model)
    if old and isinstance(cell.benchmark, FittedBenchmark):
        cell = with_options(cell, {**old.header.settings["options"], **cell.settings.options})
    recorded = [item["id"] for item in old.items] if old else []
    question = _question(cell, files_of(arguments, project, suite), arguments.item, recorded)
    request = _first_request(cell, question)

    origin = f"as the suite {suite.name} runs it" if suite.name else "with the benchmark's defaults"
    shots, chat = count(cell.settings.shots, "shot"), "chat" if cell.settings.chat else "no chat"
    lines = [f"{cell.id}, item {question.item.id}, {origin}: {shots}, {chat}"]
    lines += [suite.notice] if suite.notice else []
    lines += _with_tokens(request, name, encoder) if encoder else _without_tokens(request)
    if isinstance(request, TextRequest):
        decoding = request.decoding
        stops = list(decoding.stop) or "the model's end token"
        lines.append(f"Generates up to {decoding.max_new_tokens} tokens; stops at {stops}")
    lines += [f"Reference: {reference}" for reference in question.item.references]
    print(*map(printable, lines), sep="\n")
    return 0


def _suite_of_one(project: Project, suite_name: str | None, typed: str) -> Suite:
    """The cell as the suite runs it. One that the default suite lacks takes its own defaults."""
    suite = project.suite(suite_name)
    by_id = {cell.id.casefold(): cell for cell in suite.cells}
    if found := by_id.get(typed.casefold()):
        return replace(suite, cells=(found,))
    plain, at, label = typed.partition("@")
    cell = _plain_cell(project, plain)
    if found := by_id.get(f"{cell.id}{at}{label}".casefold()):
        return replace(suite, cells=(found,))
    if suite_name or at:
        raise unknown(f"cell of the suite {suite.name}", typed, [cell.id for cell in suite.cells])
    return Suite("", (cell,))


def _plain_cell(project: Project, typed: str) -> Cell:
    name, _, variant = typed.partition("/")
    by_name = {key.casefold(): each for key, each in project.benchmarks.items()}
    if (benchmark := by_name.get(name.casefold())) is None:
        raise unknown("benchmark", name, project.benchmarks)
    variants = benchmark.variants()
    if not variant:
        raise GlotgateError(f"Name a cell of {name}, such as {benchmark.id}/{variants[0].name}.")
    if all(each.name == each.language for each in variants) and not benchmark.any_language:
        variant = resolve(variant, [each.name for each in variants])
    return Cell(benchmark, benchmark.variant(variant), benchmark.defaults)


def _encoder(name: str, arguments: argparse.Namespace) -> "Encoder":
    from glotgate.cli.tokens import encoder_of

    spec = ModelSpec(name, arguments.revision, arguments.adapter)
    return encoder_of(replace(spec, trust_remote_code=arguments.trust_remote_code))


def _question(cell: Cell, files: DataFiles, item_id: str | None, recorded: list[str]) -> Question:
    questions = questions_of(cell, files, None if item_id else 1, recorded=recorded)
    # Reports name a confidential cell's items by number.
    by_id = {f"no.{number}": each for number, each in enumerate(questions, start=1)}
    by_id |= {question.item.id: question for question in questions}
    if item_id and item_id not in by_id:
        raise unknown("item", item_id, [question.item.id for question in questions])
    return by_id[item_id] if item_id else questions[0]


def _first_request(cell: Cell, question: Question) -> Shown:
    respond = partial(cell.benchmark.respond, cell, [question])
    request: Shown | LikelihoodRequest = requests_of(cell, ModelInfo("none", {}), respond)[0]
    if not isinstance(request, LikelihoodRequest):
        return request
    if request.prompt:
        return ChoiceRequest(request.prompt, (request.text,))
    # Every token of a text by itself is scored.
    return TokenCountRequest(request.text)


def _without_tokens(request: Shown) -> list[str]:
    if isinstance(request, TokenCountRequest):
        lines = _block("text", request.text)
    elif request.prompt.chat:
        turns = layout.as_messages(request.prompt)
        lines = _block("tools", request.prompt.tools) if request.prompt.tools else []
        for turn in turns:
            calls = (written(call["function"]) for call in turn.get("tool_calls", ()))
            lines += _block(turn["role"], "\n".join(filter(None, [turn["content"], *calls])))
    else:
        lines = _block("prompt", layout.as_text(request.prompt))
    lines.append("Give --model to see the tokens, and whether it is asked as a chat.")
    if isinstance(request, ChoiceRequest):
        lines += [f"Scores {choice!r}" for choice in layout.continuations(request)]
    return lines


def _with_tokens(request: Shown, name: str, encoder: "Encoder") -> list[str]:
    def spelled(tokens: Sequence[int]) -> str:
        pieces = encoder.vocabulary.tokenizer.convert_ids_to_tokens(list(tokens))
        return " ".join(f"{token}:{piece}" for token, piece in zip(tokens, pieces, strict=True))

    def described(prompt: str, tokens: Sequence[int], dropped: int = 0) -> list[str]:
        ends = f"{spelled(tokens[:4])} ... {spelled(tokens[-8:])}"
        lines = [f"{count(len(tokens), 'token')} for {name}:"]
        lines.append(f"  {ends if len(tokens) > 80 else spelled(tokens)}")
        lines += [f"{count(dropped, 'shot')} dropped to fit the window"] if dropped else []
        return _block("prompt", prompt) + lines

    if isinstance(request, TokenCountRequest):
        return described(request.text, encoder.vocabulary.encode([request.text])[0])
    if isinstance(request, TextRequest):
        [text] = encoder.generate_jobs([request])
        return described(text.prompt, text.job.prompt, text.shots_dropped)
    [scored] = encoder.score_jobs([request])
    choices = zip(layout.continuations(request), scored.job.continuations, strict=True)
    return described(scored.prompt, scored.job.context, scored.shots_dropped) + [
        f"Scores {choice!r} as {spelled(tokens)}" for choice, tokens in choices
    ]


def _block(title: str, text: str) -> list[str]:
    return [f"----- {title} -----", *text.split("\n"), "-----"]
