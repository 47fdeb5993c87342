"""The options of a run, as the command line or Python's keywords give them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, ValidationError

from glotgate.errors import GlotgateError, unknown
from glotgate.models.spec import BackendName, ModelSpec
from glotgate.toml_table import TomlTable
from glotgate.verdict.outcomes import Change


def _name(value: Any) -> Any:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    # An unset variable in a script must not fall back on a default that passes.
    if isinstance(text, str) and not text.strip():
        raise ValueError("It is empty")
    return text


def _path(value: Any) -> Any:
    return Path(value).expanduser().absolute() if isinstance(_name(value), str) else value


def _names(value: Any) -> Any:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple | set) or not all(
        isinstance(each, str) for each in texts
    ):
        raise ValueError("It takes a text, or a list of texts")
    names = tuple(name.strip() for text in texts for name in text.split(",") if name.strip())
    if not names:
        raise ValueError("It is empty")
    return names


Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Place = Annotated[Path, BeforeValidator(_path)]


class RunOptions(TomlTable):
    """Each is named as its flag is. docs/options.md says what they mean."""

    model: Name | None = None
    revision: Name | None = None
    adapter: Name | None = None
    backend: BackendName | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    devices: Names = ()
    trust_remote_code: StrictBool = False
    plain: StrictBool = False
    ray: Name | None = None
    no_cache: StrictBool = False

    endpoint: Name | None = None
    model_identity: Name | None = None
    concurrency: Annotated[int, Field(ge=1, strict=True)] = ModelSpec.concurrency
    request_timeout: Annotated[float, Field(gt=0)] = ModelSpec.timeout_seconds
    judge: Name | None = None
    judge_endpoint: Name | None = None
    judge_identity: Name | None = None

    settings: Place | None = None
    suite: Name | None = None
    cells: Names = ()
    lang: Names = ()
    limit: Annotated[int, Field(ge=1, strict=True)] | None = None
    shots: Annotated[int, Field(ge=0, strict=True)] | None = None
    chat: StrictBool | None = None
    answers: Literal["logprobs", "generated"] | None = None
    download_rest: StrictBool = False
    data: Place | None = None
    golden: Place | None = None
    baseline: Name | None = None

    release: StrictBool = False
    change: Change | None = None
    recording: StrictBool = False
    fail_fast: StrictBool = False
    results: Place | None = None
    pinned: Place | None = None
    history: Place | None = None

    def for_model(self, name: str) -> Self:
        """For one of several models. What only a checkpoint can take passes a GGUF file by."""
        fixed = ("dtype", "backend") if ModelSpec(name, endpoint=self.endpoint).is_gguf else ()
        defaults = {
            key: each.default for key, each in type(self).model_fields.items() if key in fixed
        }
        return self.model_copy(update={"model": name, **defaults})

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """A value of None is an option that was not given."""
        for key in values.keys() - cls.model_fields.keys():
            raise unknown("option", key, cls.model_fields)
        try:
            return cls(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            raise GlotgateError(f"The option {problem['loc'][0]} is wrong. {message}.") from None
