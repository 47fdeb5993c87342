"""Each option of a run, declared once for pytest, the commands and Python. It imports quickly."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from glotgate.errors import GlotgateError, unknown
from glotgate.models.spec import BackendName, ModelSpec
from glotgate.pipeline.option_values import (
    at_least,
    loss,
    names,
    one_of,
    path,
    seconds,
    switch,
    text,
)
from glotgate.verdict.outcomes import ChangeKind

_MODEL = "PATH_OR_HUB_ID"


def _option(read: Callable[[Any], Any], metavar: str, help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"type": read, "metavar": metavar, "help": help})


def _choice(choices: Iterable[str], help: str, default: str | None = None) -> Any:
    return _option(one_of(*choices), "{" + ",".join(choices) + "}", help, default)


def _switch(help: str, default: bool | None = False) -> Any:
    return _option(switch, "", help, default)


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """the model"""

    model: str | None = _option(text, _MODEL, "or a GGUF file, or a served name")
    revision: str | None = _option(text, "REVISION", "the model's branch, tag or commit on the Hub")
    adapter: str | None = _option(text, _MODEL, "a LoRA adapter for the model")
    backend: BackendName | None = _choice(
        get_args(BackendName), "the library that runs a checkpoint; default: transformers"
    )
    dtype: str = _choice(
        ("auto", "float32", "bfloat16", "float16"),
        "auto is float32 on a CPU, and on a GPU the checkpoint's own",
        "auto",
    )
    devices: tuple[str, ...] = _option(
        names, "NAMES", "such as cuda:0,cuda:1 or mps; + joins GPUs into one replica", ()
    )
    trust_remote_code: bool = _switch("run code that comes with a model")
    plain: bool = _switch("use the slow reference path, not a fast one")
    ray: str | None = _option(text, "ADDRESS", "run the replicas on this Ray cluster")
    no_cache: bool = _switch("neither read nor write stored model outputs")


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """servers and judges"""

    endpoint: str | None = _option(text, "URL", "an OpenAI-compatible server, .../v1")
    model_identity: str | None = _option(text, "NAME", "names the served weights, for the cache")
    concurrency: int = _option(at_least(1), "N", "requests in flight", ModelSpec.concurrency)
    request_timeout: float = _option(
        seconds, "SECONDS", "how long to wait for a reply", ModelSpec.timeout_seconds
    )
    judge: str | None = _option(text, _MODEL, "the model that judges win-rates")
    judge_endpoint: str | None = _option(text, "URL", "the server that has the judge")
    judge_identity: str | None = _option(text, "NAME", "as --model-identity, for the judge")


@dataclass(frozen=True, kw_only=True)
class SuiteOptions:
    """what to run"""

    settings: Path | None = _option(path, "FILE", "default: the nearest glotgate.toml")
    suite: str | None = _option(text, "NAME", "a built-in suite, or one of glotgate.toml")
    cells: tuple[str, ...] = _option(names, "IDS", "cell ids or patterns, with commas between", ())
    lang: tuple[str, ...] = _option(names, "CODES", "languages, such as yor_Latn,sw,Hausa", ())
    limit: int | None = _option(at_least(1), "N", "only N items of each cell")
    shots: int | None = _option(at_least(0), "N", "override the suite's number of examples")
    chat: bool | None = _switch(
        "ask as a chat; default: as the golden was, or as it is tuned", None
    )
    answers: Literal["logprobs", "generated"] | None = _choice(
        ("logprobs", "generated"), "read choices from log-probabilities, or from generated text"
    )
    data: Path | None = _option(path, "DIR", "local data, in DIR/<dataset>/, not downloads")
    download_rest: bool = _switch("with --data: download the data sets that have no folder there")


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    """the verdict"""

    golden: Path | None = _option(path, "DIR", "default: golden/<suite>")
    baseline: str | None = _option(text, _MODEL, "run this model first, in place of a golden")
    release: bool = _switch("pass only if the whole of a real suite ran")
    change: ChangeKind | None = _choice(
        get_args(ChangeKind), "what was done to the model; default: inferred from the two models"
    )
    max_loss: float | None = _option(
        loss, "PERCENT", "the rise in bits that this conversion may cost; default: 1"
    )
    fail_fast: bool = _switch("end the run as soon as it is certain to fail")
    results: Path | None = _option(path, "DIR", "default: under .glotgate/")
    pinned: Path | None = _option(path, "DIR", "also report the distance from an older golden")
    history: Path | None = _option(path, "DIR", "also report the trend over these past runs")


GROUPS = (ModelOptions, ServerOptions, SuiteOptions, GateOptions)
_DECLARED = {each.name: each for group in GROUPS for each in fields(group)}


@dataclass(frozen=True, kw_only=True)
class RunOptions(ModelOptions, ServerOptions, SuiteOptions, GateOptions):
    # pytest's --snapshot-update.
    recording: bool = False

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """A value of None is an option that was not given."""
        values = {}
        for name, value in keywords.items():
            if name not in _DECLARED:
                raise unknown("option", name, _DECLARED)
            try:
                if value is not None:
                    values[name] = _DECLARED[name].metadata["type"](value)
            except ArgumentTypeError as error:
                raise GlotgateError(f"The option {name} is wrong: it {error}.") from None
        if "max_loss" in values and values.setdefault("change", "conversion") != "conversion":
            raise GlotgateError("--max-loss is for a conversion. Drop it, or --change training.")
        return cls(**values)

    @classmethod
    def parsed(cls, arguments: object, **more: Any) -> Self:
        """From what argparse or pytest made of a command line."""
        given = {key: value for key, value in vars(arguments).items() if key in _DECLARED}
        return cls.of({key: value for key, value in (given | more).items() if value != []})

    def for_model(self, name: str) -> Self:
        """For one of several models. What only a checkpoint can take passes a GGUF file by."""
        if ModelSpec(name, endpoint=self.endpoint).is_gguf:
            return replace(self, model=name, dtype="auto", backend=None)
        return replace(self, model=name)


def names_in(*groups: type, but: Iterable[str] = ()) -> list[str]:
    return [each.name for group in groups for each in fields(group) if each.name not in but]


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_options(add: Callable[..., object], *chosen: str, **reworded: str) -> None:
    """Give a parser these options. Those in `reworded` get that help in place of their own."""
    for name in (*chosen, *reworded):
        flag, option = flag_of(name), _DECLARED[name]
        details = {**option.metadata, "help": reworded.get(name, option.metadata["help"])}
        if details["type"] is switch:
            add(flag, action="store_true", default=option.default, help=details["help"])
        elif details["type"] is names:
            add(flag, action="extend", default=[], **details)
        else:
            add(flag, default=option.default, **details)
        if name == "chat":
            add(
                "--no-chat", action="store_false", dest=name, default=None, help="ask in plain text"
            )
