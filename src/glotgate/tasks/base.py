"""What every benchmark is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from glotgate.data.languages import code_of
from glotgate.data.sources import DataFiles, Dataset
from glotgate.errors import GlotgateError, unknown
from glotgate.metrics.base import Counts, Normalization
from glotgate.metrics.rules import Rule
from glotgate.models.interface import (
    Capability,
    Likelihood,
    LikelihoodRequest,
    ModelInfo,
    Models,
    Prompt,
    Turn,
)

Options = Mapping[str, str | int | float | bool]


@dataclass(frozen=True)
class Item:
    """One question or sentence."""

    # The same in every run, and in every language of a parallel benchmark. Never benchmark text.
    id: str
    # Its passage, document or source sentence, named like `id`. Items are resampled by cluster.
    cluster: str
    prompt: str
    # The right answers. For a choice, the text of the right one.
    references: tuple[str, ...]
    # The text that the prompt is built around: shown in reports, and kept out of the shots.
    source: str
    choices: tuple[str, ...] = ()
    # What it says when used as a shot, if not its first reference.
    worked_answer: str | None = None
    # A part of the cell that is reported by itself, such as a subject.
    group: str | None = None
    # In a chat, the turns that come before its prompt.
    history: tuple[Turn, ...] = ()
    # Its sentence in the language under test, where other benchmarks hold that sentence too.
    shared_sentence: str | None = None
    # Whether it was published in another script than its language's.
    wrong_script: bool = False
    # The fingerprint of its data, where its score depends on more than the texts above.
    digest: str | None = None
    # The rest are of users' own benchmarks. As in a `Prompt`.
    tools: str = ""
    tool_turns: tuple[Turn, ...] = ()
    # As JSON: the schema that its reply must fit.
    schema: str = ""
    rules: tuple[Rule, ...] = ()
    # The language to reply in, where that is not the cell's.
    language: str | None = None
    # For a user's metric: the row, and the golden's output where it is not the one being scored.
    row: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    golden_output: str | None = None
    # What the user must be told of its row.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Variant:
    """A language, direction or corpus of a benchmark. Languages are codes such as `yor_Latn`."""

    name: str
    # The language under test: the one that `--lang`, policies and pooled checks go by.
    language: str
    # The language of the output, where that is free text.
    output_language: str | None = None
    # The language that is translated from, where there is one.
    source_language: str | None = None


@dataclass(frozen=True)
class Settings:
    """How a cell is run. A benchmark has defaults, which suites and options override."""

    shots: int = 0
    chat: bool = False
    stop: tuple[str, ...] = ()
    max_new_tokens: int | None = None
    temperature: float = 0.0
    # How many times each prompt is asked.
    samples: int = 1
    normalize: Normalization = "nfc"
    # Whether a choice is read from log-probabilities, or from a generated letter or label.
    answers: Literal["logprobs", "generated"] = "logprobs"
    # How many items the cell has, if not all.
    limit: int | None = None
    # Settings that only this benchmark has. Its defaults name them all.
    options: Options = field(default_factory=dict)
    # For chats: the system prompt, and values for the chat template.
    system: str | None = None
    template_kwargs: Options = field(default_factory=dict)


@dataclass(frozen=True)
class Cell:
    """One benchmark in one variant: one pytest test."""

    benchmark: "Benchmark"
    variant: Variant
    settings: Settings
    # Tells apart a second way of running the same variant, such as `5shot`.
    label: str | None = None
    # Whether its suite runs the user's files in several languages, which each need their own.
    among_languages: bool = field(default=False, compare=False)
    # The fields of `settings` that its suite or the options set. The rest may suit the model.
    chosen: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def name(self) -> str:
        return f"{self.variant.name}@{self.label}" if self.label else self.variant.name

    @property
    def id(self) -> str:
        return f"{self.benchmark.id}/{self.name}"

    def option_within(self, name: str, least: int, most: int) -> int:
        if not least <= (value := int(self.settings.options[name])) <= most:
            raise GlotgateError(
                f"{self.id}: the option `{name}` is {value}. It must be from {least:,} to {most:,}."
            )
        return value


@dataclass(frozen=True)
class Question:
    """An item with its shots, ready to be asked."""

    item: Item
    prompt: Prompt
    # The golden's output.
    draft: str | None = None


@dataclass(frozen=True)
class Response:
    """What the model made of one question."""

    # The exact text sent.
    prompt: str
    # By metric name.
    counts: Mapping[str, Counts]
    output: str | None = None
    # The exact continuations scored, and the position of the choice taken.
    choices: tuple[str, ...] = ()
    logprobs: tuple[float, ...] = ()
    choice: int | None = None
    cut_off: bool = False
    shots_dropped: int = 0
    cached: bool = False
    cut_off_thinking: bool = False
    # Of the item's reference, or of `sampled`.
    likelihood: Likelihood | None = None
    # The approved model's own text, where that is scored in place of a reference.
    sampled: str | None = None


@dataclass(frozen=True)
class Responses:
    each: Sequence[Response]
    # By metric name. The first is the primary metric, which is gated.
    signatures: Mapping[str, str]
    # What blind guessing scores on the primary metric, where that is known.
    chance: float | None = None
    # Of another tool's task: its further scores that are gated, and those that cannot be.
    also_gated: Sequence[str] = ()
    unreduced: Sequence[str] = ()


@dataclass(frozen=True)
class CellRun:
    """A cell, evaluated."""

    cell: Cell
    model: ModelInfo
    questions: Sequence[Question]
    responses: Responses
    # How many items the cell has before `--limit`.
    total_items: int
    # The commit of each Hub data set that was read.
    revisions: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # The cell's items before `--limit`, where more is known of them than their number.
    all_items: Sequence[Item] = ()
    # The fingerprint of each published row that could not be used.
    left_out: tuple[str, ...] = ()

    @property
    def items(self) -> Sequence[Item]:
        return self.all_items or [question.item for question in self.questions]


@dataclass(frozen=True)
class Recounter:
    """Counts an output that was written earlier, with no model."""

    signature: str
    count: Callable[[Item, str], Counts]


class Symptom(NamedTuple):
    """One that only some benchmarks look for."""

    signature: str
    # One that takes other replies to see is added once they are known.
    shows: Callable[[Item, str], bool] = lambda item, output: False


class Benchmark(ABC):
    id: str
    dataset: Dataset = Dataset("own", None, "your own", "you")
    languages: Collection[str] = ()
    defaults: Settings = Settings()
    # Benchmarks built from the same text, with the same cluster names, share a corpus name.
    corpus: str | None = None
    needs_judge: bool = False
    # Whether a judge, if there is one, compares its replies with the golden's.
    takes_judge: bool = False
    # Whether it asks what an assistant's users do, so that no reference shows a reply's wording.
    is_assistant: bool = False
    # Reported, but never blocking.
    advisory: bool = False
    # Its text stays out of goldens and reports unless the suite says otherwise.
    confidential: bool = False
    # Whether its outputs are free text, in a language of their own.
    writes_text: bool = False
    # Whether a good output is close to its source, as a correction is.
    output_resembles_source: bool = False
    # Whether its choices are endings of its prompt, which are scored so even for a chat model.
    continues_text: bool = False
    # Whether it runs on the user's files in any language, beyond those that `variants` lists.
    any_language: bool = False
    # Those that run wherever it does. Each labels its cells with this one's id.
    companions: Sequence["Benchmark"] = ()
    label: str | None = None
    # Whether its items' prompts hold their shots already.
    picks_own_shots: bool = False
    # Said with every score.
    warning: str | None = None

    def variants(self) -> Sequence[Variant]:
        """The published variants: one for each of `languages`, unless overridden. Reads no data."""
        return list(map(self.variant_in, self.languages))

    def variant_in(self, code: str) -> Variant:
        return Variant(code, code, code if self.writes_text else None)

    def variant(self, name: str) -> Variant:
        """A variant by name. A benchmark may accept more than it lists, such as any pair."""
        if self.any_language:
            return self.variant_in(code_of(name))
        by_name = {variant.name: variant for variant in self.variants()}
        if name not in by_name:
            raise unknown(f"{self.id} variant", name, by_name)
        return by_name[name]

    @property
    def default_options(self) -> Options:
        """Every option that a suite may set, with its usual value."""
        return self.defaults.options

    def defaults_for(self, *, chat: bool) -> Settings:
        """A chat's reply is read to its end, so no line break stops it."""
        stop = tuple(each for each in self.defaults.stop if each.strip() or not chat)
        return replace(self.defaults, chat=chat, stop=stop)

    def takes(self, setting: str, settings: Settings) -> bool:
        """Whether the field of `Settings` so named has any effect on a cell with these."""
        if setting == "shots":
            return type(self).examples is not Benchmark.examples
        return setting not in ("answers", "samples")

    def needs(self, settings: Settings) -> set[Capability]:
        """What a model must be able to do, for a cell with these settings to run at all."""
        return set() if settings.chat else {Capability.PLAIN_PROMPTS}

    def encoder_of(self, settings: Settings) -> str | None:
        """The BERTScore encoder that a cell with these settings loads."""
        return None

    def as_run(self, cell: Cell) -> Cell:
        """With the settings that only its files can tell, for the golden to hold."""
        return cell

    def recounter(self, cell: Cell, metric: str) -> Recounter | None:
        """How to count a metric from an output alone. None where it takes a model."""
        return None

    def symptoms(self, cell: Cell) -> dict[str, Symptom]:
        """Beyond those of any generated text."""
        return {}

    def parts_of(self, item: Item, output: str) -> tuple[str, str | None]:
        """An output's prose and, if it holds JSON or calls, the texts in their values."""
        return output, None

    def likelihood_request(self, cell: Cell, question: Question) -> LikelihoodRequest:
        """How to ask for the likelihood of a question's reference, and for nothing else."""
        raise GlotgateError(f"{self.id} has no reference text.")

    @abstractmethod
    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        """The items to score."""

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        """The items to take shots from, best first."""
        return []

    @abstractmethod
    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        """Ask the model, and count what it got right."""


class SplitBenchmark(Benchmark):
    """Published with one split to score, and another to take shots from."""

    scored_split, shots_split = "test", "dev"

    @abstractmethod
    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]: ...

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self.read(files, cell, self.scored_split)

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self.read(files, cell, self.shots_split)
