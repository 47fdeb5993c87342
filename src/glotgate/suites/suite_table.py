"""The `[suites.NAME]` table of `glotgate.toml`. The built-in suites are written in it too."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, field_validator, model_validator

from glotgate.metrics.base import Normalization
from glotgate.toml_table import TomlTable


def _as_texts(value: Any) -> Any:
    """One value stands for a list of one, and a label may be a number."""
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(str(each).lower() if isinstance(each, int) else each for each in values)


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
Count = Annotated[int, Field(ge=1, strict=True)]
# False takes an inherited one away.
SystemPrompt = str | Literal[False]
# These keys are merged into a cell's settings. The others replace the field of their name.
_MERGED = {"options", "system", "template_kwargs"}
# These would change how a template is applied, and not what it is given.
_NOT_FOR_TEMPLATES = (
    *("add_generation_prompt", "chat_template", "continue_final_message", "conversation"),
    *("messages", "tokenize", "padding", "truncation", "max_length", "return_tensors"),
    *("return_dict", "return_assistant_tokens_mask", "tokenizer_kwargs", "tools", "documents"),
)


class SettingsTable(TomlTable):
    """The fields of `Settings`. None leaves one as it is."""

    shots: Annotated[int, Field(ge=0, strict=True)] | None = None
    chat: StrictBool | None = None
    stop: Annotated[Texts, Field(max_length=16)] | None = None
    max_new_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, strict=True)] | None = None
    samples: Annotated[Count, Field(le=100)] | None = None
    normalize: Normalization | None = None
    answers: Literal["logprobs", "generated"] | None = None
    limit: Count | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    # One for all, or a table by language, in which `default` stands for the rest.
    system: SystemPrompt | dict[str, SystemPrompt] | None = None
    template_kwargs: dict[str, Any] = Field(default_factory=dict)

    @property
    def changes(self) -> dict[str, Any]:
        return self.model_dump(include={*SettingsTable.model_fields} - _MERGED, exclude_none=True)

    @field_validator("system", mode="before")
    @classmethod
    def _check_system(cls, value: Any) -> Any:
        prompts = list(value.values()) if isinstance(value, dict) else [value]
        if not prompts or not all(isinstance(each, str) or each is False for each in prompts):
            raise ValueError("This should be a text, or a table of texts by language.")
        return value

    @field_validator("template_kwargs")
    @classmethod
    def _check_template_kwargs(cls, values: dict[str, Any]) -> dict[str, Any]:
        for key, value in values.items():
            if key in _NOT_FOR_TEMPLATES:
                raise ValueError(f"`{key}` cannot be passed to a template. Remove it.")
            if not isinstance(value, str | int | float) or value != value:
                raise ValueError(f"`{key}` should be a text, a number, true or false.")
        return values

    @model_validator(mode="after")
    def _check_stop(self) -> Self:
        if "" in (self.stop or ()):
            raise ValueError("An empty `stop` string would end every output at once.")
        return self


class RunTable(SettingsTable):
    """Some benchmarks, run one way."""

    # Ids, or patterns such as "darija_*".
    benchmark: Texts = Field(min_length=1)
    languages: Texts = ()
    # Names, such as a pair, or patterns such as "eng_Latn-*".
    variants: Texts = ()
    label: Annotated[str, Field(pattern=r"^@?[A-Za-z0-9][A-Za-z0-9_-]*$")] | None = None


class SuiteTable(SettingsTable):
    extends: str | None = None
    benchmarks: Texts = ()
    languages: Texts = ()
    # Benchmark ids, cell ids or patterns of either, to leave out.
    exclude: Texts = ()
    run: tuple[RunTable, ...] = ()
    # Relative to glotgate.toml.
    data: str | None = None
    download_rest: StrictBool | None = None
    store_outputs: StrictBool | None = None

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not (self.extends or self.benchmarks or self.run):
            raise ValueError("A suite needs `extends`, `benchmarks` or a [[suites.NAME.run]].")
        return self
