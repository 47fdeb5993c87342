"""What a benchmark can ask of a model, wherever that model runs."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeVar

from glotgate.errors import GlotgateError

# The settings that truncate sampling, in the order that they apply, at values that do nothing.
WHOLE_DISTRIBUTION: Mapping[str, float] = {"top_k": 0, "top_p": 1.0, "min_p": 0.0}


class PastWindowError(GlotgateError):
    """A prompt does not fit the model's window, and has no shot left to drop."""


@dataclass(frozen=True)
class Shot:
    question: str
    answer: str


@dataclass(frozen=True)
class Turn:
    """One message of a conversation."""

    role: str
    content: str
    # An assistant's calls, as a JSON list: each has an `id`, a `name` and `arguments`.
    calls: str = ""
    # For a tool's result: the id and the name of the call that it answers.
    call_id: str = ""
    name: str = ""


@dataclass(frozen=True)
class Prompt:
    """A question and its examples, before any chat template. The model lays them out."""

    text: str
    shots: tuple[Shot, ...] = ()
    chat: bool = False
    # The rest are for chats alone. `history` comes after the shots, and before `text`.
    system: str | None = None
    history: tuple[Turn, ...] = ()
    # Values for the chat template, sorted by name.
    template_kwargs: tuple[tuple[str, str | int | float | bool], ...] = ()
    # The tools on offer, as a JSON list in OpenAI's form; and the calls and results after `text`.
    tools: str = ""
    tool_turns: tuple[Turn, ...] = ()
    # Whether a text that is scored after it follows at once, with no space put between.
    continued: bool = False
    # In a chat: the first words of the assistant's reply, which the model goes on from.
    reply_opening: str = ""

    @property
    def has_chat_parts(self) -> bool:
        return bool(self.system is not None or self.history or self.template_kwargs or self.tools)


@dataclass(frozen=True)
class Decoding:
    """All that decides how text is generated."""

    max_new_tokens: int = 256
    stop: tuple[str, ...] = ()
    # Whether white space that opens the answer is passed over before stop strings apply.
    skip_leading_space: bool = False
    # 0 is greedy.
    temperature: float = 0.0
    seed: int = 0
    # Samples with the model's own default settings, seeded, in place of `temperature`.
    as_shipped: bool = False
    # Which tokens may be drawn at that `temperature`: any of `WHOLE_DISTRIBUTION`'s keys.
    truncation: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Translation:
    """The bare job, for models that take language tokens in place of a prompt."""

    text: str
    source_language: str
    target_language: str


@dataclass(frozen=True, kw_only=True)
class Answer:
    cached: bool = False


@dataclass(frozen=True)
class ChoiceAnswer(Answer):
    # The exact text sent, and the exact continuations scored after it.
    prompt: str
    choices: tuple[str, ...]
    logprobs: tuple[float, ...]
    shots_dropped: int = 0


@dataclass(frozen=True)
class Likelihood(Answer):
    """How hard a given text is for the model to predict, piece by piece.

    A piece is the shortest run of tokens that ends on a whole character. The lengths, in
    characters, add up to the text's. The space that joins it to a prompt is in the first's bits.
    """

    lengths: tuple[int, ...]
    bits: tuple[float, ...]
    # The sum of log2 of each token's rank, from 1. None from a model without `Capability.RANKS`.
    log_rank: float | None = None


@dataclass(frozen=True)
class TextAnswer(Answer):
    prompt: str
    # Unstripped, up to the first stop string and without any thinking block. Any calls of the
    # prompt's tools follow it, as `calls.with_calls` writes them.
    output: str
    # Whether the token budget ended it.
    cut_off: bool = False
    shots_dropped: int = 0
    # Whether the budget ended it inside a thinking block.
    cut_off_thinking: bool = False
    # Of the request's `reference`. None where that does not fit the window beside the prompt.
    likelihood: Likelihood | None = None


@dataclass(frozen=True)
class TokenCount(Answer):
    tokens: int


@dataclass(frozen=True)
class Similarity(Answer):
    """BERTScore, on 0-1."""

    precision: float
    recall: float
    f1: float


AnswerT = TypeVar("AnswerT", bound=Answer)


class Request(Generic[AnswerT]):
    """A question whose answer has the type `AnswerT`."""


@dataclass(frozen=True)
class ChoiceRequest(Request[ChoiceAnswer]):
    prompt: Prompt
    # Without the space that joins them to the prompt.
    choices: tuple[str, ...]


@dataclass(frozen=True)
class TextRequest(Request[TextAnswer]):
    prompt: Prompt
    decoding: Decoding
    translation: Translation | None = None
    # A guess at the output. It may save time, and never changes the answer.
    draft: str | None = field(default=None, compare=False)
    # A right answer, whose likelihood is wanted as well. It never changes the output.
    reference: str | None = None


@dataclass(frozen=True)
class LikelihoodRequest(Request[Likelihood]):
    """`text` as the answer to `prompt`. With no prompt, as a text that stands by itself."""

    text: str
    prompt: Prompt | None = None
    translation: Translation | None = None
    # Whether a text that stands by itself, and outruns the window, is split as lm-eval splits it.
    disjoint: bool = False


@dataclass(frozen=True)
class TokenCountRequest(Request[TokenCount]):
    text: str


@dataclass(frozen=True)
class SimilarityRequest(Request[Similarity]):
    candidate: str
    reference: str
    # Counted from 1. A shallower encoder uses its last layer.
    layer: int


class Capability(Enum):
    """What a back end declares that it can do, and a cell that it needs."""

    # Answers a prompt as it stands, with no chat template.
    PLAIN_PROMPTS = auto()
    # Scores choices from log-probabilities: after a plain prompt, and in a chat.
    CHOICES = auto()
    CHAT_CHOICES = auto()
    # Gives a `Likelihood`: after a plain prompt, in a chat, and of a text by itself.
    LIKELIHOOD = auto()
    CHAT_LIKELIHOOD = auto()
    BARE_LIKELIHOOD = auto()
    # Fills in `Likelihood.log_rank`.
    RANKS = auto()


@dataclass(frozen=True)
class ModelInfo:
    # A Hub id, a served name or a folder's own name: never a path.
    name: str
    # What is being tested (weights, tokenizer, adapter, dtype, backend, bos). Goldens store it.
    identity: Mapping[str, str]
    # How it ran (device, path, library versions). Only results store it.
    runtime: Mapping[str, str] = field(default_factory=dict)
    # Covers all that outputs depend on. None when that is unknown, and nothing may be cached.
    cache_key: str | None = None
    capabilities: frozenset[Capability] = frozenset(
        {Capability.PLAIN_PROMPTS, Capability.CHOICES, Capability.CHAT_CHOICES}
    )
    # What the user should know of how it was loaded.
    warnings: tuple[str, ...] = ()
    # What a run on it leaves untested, each a noun phrase such as "the quantised arithmetic".
    untested: tuple[str, ...] = ()
    tuned_for_chat: bool = False
    # The texts of its tokenizer's special tokens, where they are known.
    control_tokens: tuple[str, ...] = ()
    # Of its weights' files, with an adapter's base. None where it has no files here.
    size_bytes: int | None = None


class Model(Protocol):
    """A model as a benchmark sees it."""

    @property
    def info(self) -> ModelInfo: ...

    def ask(self, requests: Sequence[Request[AnswerT]]) -> list[AnswerT]:
        """Answer requests of one kind, in order, or raise `GlotgateError`."""


@dataclass(frozen=True)
class Models:
    """The model under test, and those that help to score it."""

    candidate: Model
    judge: Model | None
    encoder: Callable[[str], Model]


class Backend(Protocol):
    """A model as the engine sees it."""

    @property
    def info(self) -> ModelInfo: ...

    def stream(self, requests: Sequence[Request[Any]]) -> Generator[tuple[int, Answer], None, None]:
        """Yield each request's position and answer as soon as it is ready."""

    def close(self) -> None: ...


class DeviceBackend(Backend, Protocol):
    """A back end that holds its weights in this process, on devices that other models share."""

    def rest(self) -> None:
        """Leave the GPU to other models until the next `stream`."""
