"""What an artefact says about how it is to be run. Goldens and results store it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

# Whose names and defaults the settings have.
Format = Literal["transformers", "gguf"]
Settings = dict[str, JsonValue]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Tokenising(Frozen):
    """How a tokenizer treats the package's probe texts."""

    # Each text's token ids, with spaces between.
    tokens: dict[str, str]
    # What the tokens decode to, where that is not the text.
    read_back: dict[str, str] = {}


class EndTokens(Frozen):
    declared: tuple[str, ...]
    # The tokenizer's own end of text, which vLLM stops on and a conversion to GGUF takes.
    eos_token: str | None = None
    # Those that llama.cpp stops on by their names alone. None where a server does not tell.
    by_name: tuple[str, ...] | None = ()


class Declaration(Frozen):
    """A part that is None could not be observed, as is usual on a server."""

    format: Format
    tokenizer: Tokenising | None = None
    # transformers builds some tokenizers by their class's rules, where other programs follow
    # tokenizer.json. This holds the texts on which the two disagree, as the file has them.
    tokenizer_file: Tokenising | None = None
    # The fingerprint of the ordinary tokens and their ids.
    vocabulary: str | None = None
    # `truncation.max_length` and `padding.length`, where tokenizer.json sets them.
    fixed_lengths: dict[str, int] | None = None
    # What the tokenizer puts before and after every text, such as BOS.
    added_before: str | None = None
    added_after: str | None = None
    # Each probe chat as it is rendered, or None if the template refuses it. Empty with no template.
    chats: dict[str, str | None] | None = None
    end_tokens: EndTokens | None = None
    # Only what is stated. Like `config`, under transformers' names wherever it has one.
    decoding: Settings | None = None
    # With the library's defaults filled in.
    config: Settings = {}
    # The digest of samples of its tensors. That of its files moves whenever they are saved again.
    tensors: str | None = None
    # Whether it has an adapter that changes nothing.
    idle_adapter: bool = False
