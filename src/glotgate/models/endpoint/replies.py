"""The parts of a server's replies that are read. A reply that lacks them is no answer."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, model_validator

BROKEN = "\ufffd"
# Whatever text comes with one of these is not what the model would have written.
BROKEN_OFF = ("abort", "content_filter", "error", "load", "unload")
Count = Annotated[int, BeforeValidator(lambda count: count or 0)]


def first_of(*paths: str, default: Any = ...) -> Any:
    """A field that servers keep in different places, each given as a dotted path."""
    steps = [[int(step) if step.isdigit() else step for step in path.split(".")] for path in paths]
    places = [AliasPath(str(first), *rest) for first, *rest in steps]
    return Field(default, validation_alias=AliasChoices(*places))


class Complaint(BaseModel):
    text: str = first_of("error.message", "message", "error", "detail")


class Listing(BaseModel):
    id: str
    aliases: list[str] | None = None
    owned_by: str | None = None
    window: int | None = first_of("max_model_len", "meta.n_ctx", default=None)
    # Both from llama-server.
    size_bytes: int | None = first_of("meta.size", default=None)
    parameters: int | None = first_of("meta.n_params", default=None)


class OllamaDetails(BaseModel):
    quantization: str = first_of("details.quantization_level", default="")


class Listings(BaseModel):
    data: list[Listing]

    @model_validator(mode="before")
    @classmethod
    def _accept_anything(cls, reply: Any) -> Any:
        """The list is a courtesy: some APIs send it bare, and some send something else."""
        listings = reply.get("data") if isinstance(reply, dict) else reply
        return {"data": listings if isinstance(listings, list) else []}


class LlamaProperties(BaseModel):
    chat_template: str | None = None
    chat_template_tool_use: str | None = None
    bos_token: str = ""
    eos_token: str = ""
    decoding: dict[str, Any] | None = first_of("default_generation_settings.params", default=None)


class Tokenised(BaseModel):
    tokens: list[int]


class Detokenised(BaseModel):
    text: str = first_of("prompt", "content")


class Logprobs(BaseModel):
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None


class CallPart(BaseModel):
    """A tool call, or a streamed piece of one."""

    index: int | None = None
    id: str | None = None
    name: str | None = first_of("function.name", default=None)
    # JSON within a text or, from Ollama, an object.
    arguments: Any = first_of("function.arguments", default=None)


class CompletionFields(BaseModel):
    """Of a reply from the completions or the chat route or Ollama's two, or of a streamed event."""

    text: str | None = first_of(
        *("choices.0.text", "choices.0.message.content", "choices.0.delta.content"),
        *("response", "message.content"),
        default=None,
    )
    finish_reason: str | None = first_of("choices.0.finish_reason", "done_reason", default=None)
    done: bool = True
    calls: list[CallPart] | None = first_of(
        *("choices.0.message.tool_calls", "choices.0.delta.tool_calls", "message.tool_calls"),
        default=None,
    )
    logprobs: Logprobs | None = first_of("choices.0.logprobs", default=None)
    system_fingerprint: str | None = None
    # A field that only vLLM's replies have, and always do.
    stop_reason: object = first_of("choices.0.stop_reason", default=None)
    reasoning: str | None = first_of(
        *("choices.0.message.reasoning", "choices.0.delta.reasoning"),
        *("thinking", "message.thinking"),
        default=None,
    )
    reasoning_content: str | None = first_of(
        "choices.0.message.reasoning_content", "choices.0.delta.reasoning_content", default=None
    )
    # Each is 0 when the server does not count.
    prompt_tokens: Count = first_of("usage.prompt_tokens", "prompt_eval_count", default=0)
    completion_tokens: Count = first_of("usage.completion_tokens", "eval_count", default=0)
    total_tokens: Count = first_of("usage.total_tokens", default=0)
    reasoning_tokens: Count = first_of(
        "usage.completion_tokens_details.reasoning_tokens", default=0
    )


class Completion(CompletionFields):
    @classmethod
    def of_stream(cls, events: Sequence[str]) -> Self:
        """The reply as a user's client puts it together."""
        parts = [CompletionFields.model_validate_json(event) for event in events]
        whole = {k: v for part in parts for k, v in part.model_dump(exclude_defaults=True).items()}
        for name in ("text", "reasoning", "reasoning_content"):
            whole[name] = "".join(getattr(part, name) or "" for part in parts)
        whole["calls"] = _joined([call for part in parts for call in part.calls or ()])
        whole["done"] = bool(whole.get("finish_reason"))
        return cls.model_validate(whole, by_alias=False, by_name=True)

    @model_validator(mode="after")
    def _require_an_answer(self) -> Self:
        if self.finish_reason in BROKEN_OFF:
            raise ValueError(f"the output was broken off ({self.finish_reason})")
        if not self.done:
            raise ValueError("the output was broken off. Ollama does that to a repeated token")
        # A model may think and then say nothing, and vLLM writes any empty answer as null.
        from_vllm = "stop_reason" in self.model_fields_set
        is_empty = self.finish_reason in ("length", "stop") and (self.has_thought or from_vllm)
        if self.text is None and not (is_empty or self.calls):
            raise ValueError("the content is null")
        return self

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"

    @property
    def has_thought(self) -> bool:
        """Whether the server took a thinking block out of the text."""
        return bool(self.reasoning or self.reasoning_content or self.hides_thought)

    @property
    def hides_thought(self) -> bool:
        """Whether only the counts show that the model thought, as on hosted APIs."""
        counted = self.reasoning_tokens or self.new_tokens > self.completion_tokens
        return bool(counted) and not (self.reasoning or self.reasoning_content)

    @property
    def counts_output(self) -> bool:
        """Some servers give no usage, and some give zeros."""
        return bool(self.prompt_tokens) and "completion_tokens" in self.model_fields_set

    @property
    def new_tokens(self) -> int:
        """With the thinking, which some APIs count in the total alone."""
        return max(self.completion_tokens, self.total_tokens - self.prompt_tokens)


def _joined(pieces: Sequence[CallPart]) -> list[CallPart]:
    """A piece goes on with the last call of its index, unless it has an id of its own."""
    calls: list[CallPart] = []
    for piece in pieces:
        begun = next((call for call in reversed(calls) if call.index == piece.index), None)
        is_whole = not isinstance(piece.arguments, str | None) or (
            piece.name and piece.index is None
        )
        if begun is None or is_whole or (piece.id and piece.id != begun.id):
            calls.append(piece)
        else:
            begun.name = begun.name or piece.name
            begun.arguments = f"{begun.arguments or ''}{piece.arguments or ''}"
    return calls
