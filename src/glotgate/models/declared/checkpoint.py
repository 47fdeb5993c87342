"""What a transformers checkpoint declares, in its files or in memory."""

import copy
import inspect
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer

from glotgate.hashing import fingerprint
from glotgate.models.chat_template import ChatTemplate
from glotgate.models.declared import adapter, probes
from glotgate.models.declared.declaration import Declaration, EndTokens, Settings
from glotgate.models.declared.settings import (
    DECODING_DEFAULTS,
    PADDED_SIZES,
    ROPE_TYPE,
    SLIDING_WINDOW,
    WINDOW,
    plain,
)
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.failures import explained
from glotgate.models.local.tokenizer import config_of, fit_template, tokenizer_of
from glotgate.models.spec import ModelSpec

# Keys for training, saving or speed. Token ids are compared as tokens, and rope on its own.
_IDLE = re.compile(
    r"^_|^output_|^use_(cache|flash|.*kernels)|drop(out|$)|^init(ializer)?_|_loss|jitter|dtype"
    r"|_token_(id|index)$|^(auto_map|architectures|transformers_version|return_dict|id2label"
    r"|label2id|problem_type|pretraining_tp|chunk_size_feed_forward|quantization_config"
    r"|cache_implementation|gradient_checkpointing|rope_parameters|rope_scaling)$"
)
# A Mistral is a Llama that may have a sliding window.
_SAME_ARCHITECTURE = {"mistral": "llama"}


def read_checkpoint(spec: ModelSpec, languages: Collection[str]) -> Declaration:
    checkpoint = find_checkpoint(spec, weights=False)
    base = checkpoint.base
    with explained(checkpoint.name):
        config = config_of(base, spec)
        tokenizer = tokenizer_of(checkpoint, config, spec)
        if (base.folder / "generation_config.json").is_file():
            generation = base.read_json("generation_config.json")
        else:
            ends = _ends_in(config) or _ends_in(config.get_text_config(decoder=True))
            generation = base.read_json("config.json") | {"eos_token_id": ends}
        declared = _declared(config, generation, tokenizer, languages, bool(checkpoint.adapter))
        file = Path(tokenizer.name_or_path, "tokenizer.json")
        found = _in_tokenizer_file(file, declared) if file.is_file() else {"fixed_lengths": {}}
        is_idle = checkpoint.adapter is not None and adapter.is_idle(checkpoint.adapter)
    return declared.model_copy(update=found | {"idle_adapter": is_idle})


def read_in_memory(model: Any, given: Any, languages: Collection[str]) -> Declaration:
    """A tokenizer in use keeps the truncation of its last call, so that is not read."""
    with explained("the model in memory"):
        is_tokenizer = isinstance(given, transformers.PreTrainedTokenizerBase)
        tokenizer = copy.deepcopy(given if is_tokenizer else given.tokenizer)
        fit_template(tokenizer, getattr(given, "chat_template", None))
        # Past the wrappers of peft, torch.compile and data parallelism.
        inner = next(m for m in model.modules() if isinstance(m, transformers.PreTrainedModel))
        generation = inner.generation_config.to_dict()
        adapted = hasattr(inner, "peft_config")
        declared = _declared(inner.config, generation, tokenizer, languages, adapted)
        return declared.model_copy(update={"idle_adapter": adapter.is_idle_in_memory(inner)})


def _declared(
    config: Any,
    generation: Mapping[str, Any],
    tokenizer: Any,
    languages: Collection[str],
    adapted: bool,
) -> Declaration:
    def round_trip(text: str) -> probes.RoundTrip:
        ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return ids, tokenizer.decode(ids, clean_up_tokenization_spaces=False)

    template = ChatTemplate.of_source(tokenizer.chat_template, tokenizer.special_tokens_map)
    chats = probes.rendered_chats(template)
    texts = probes.texts_for(languages, chats)
    (bare, _), framed = round_trip("a"), tokenizer("a")["input_ids"]
    start = framed.index(bare[0])
    added = tokenizer.added_tokens_decoder
    ordinary = {text: at for text, at in tokenizer.get_vocab().items() if at not in added}
    return Declaration(
        format="transformers",
        tokenizer=probes.tokenising(texts, map(round_trip, texts)),
        vocabulary=fingerprint(ordinary),
        added_before="".join(_names(tokenizer, framed[:start])),
        added_after="".join(_names(tokenizer, framed[start + len(bare) :])),
        chats=chats,
        end_tokens=_end_tokens(generation.get("eos_token_id"), tokenizer, adapted),
        decoding={
            key: plain(generation[key])
            for key in DECODING_DEFAULTS["transformers"]
            if generation.get(key) not in (None, [])
        },
        config=_computation(config),
    )


def _ends_in(config: Any) -> list[int]:
    return _listed(getattr(config, "eos_token_id", None))


def _listed(named: int | Sequence[int] | None) -> list[int]:
    return [named] if isinstance(named, int) else list(named or ())


def _end_tokens(named: int | Sequence[int] | None, tokenizer: Any, adapted: bool) -> EndTokens:
    ids = set(_listed(named))
    if adapted:
        # An adapter has no generation config, and declares its end through its tokenizer.
        ids = (ids & set(tokenizer.added_tokens_decoder)) | set(_listed(tokenizer.eos_token_id))
    return EndTokens(declared=_names(tokenizer, sorted(ids)), eos_token=tokenizer.eos_token)


def _names(tokenizer: Any, ids: Iterable[int]) -> tuple[str, ...]:
    size = len(tokenizer)
    names = ((at, tokenizer.convert_ids_to_tokens(at) if 0 <= at < size else None) for at in ids)
    return tuple(name or f"token {at}" for at, name in names)


def _in_tokenizer_file(file: Path, declared: Declaration) -> dict[str, object]:
    written = Tokenizer.from_file(str(file))
    lengths = {
        "truncation.max_length": (written.truncation or {}).get("max_length"),
        "padding.length": (written.padding or {}).get("length"),
    }
    written.no_truncation()
    written.no_padding()

    def round_trip(text: str) -> probes.RoundTrip:
        ids = written.encode(text, add_special_tokens=False).ids
        return ids, written.decode(ids, skip_special_tokens=False)

    built = declared.tokenizer
    assert built
    found = probes.tokenising(list(built.tokens), map(round_trip, built.tokens))
    others = [
        text
        for text, ids in built.tokens.items()
        if (ids, built.read_back.get(text)) != (found.tokens[text], found.read_back.get(text))
    ]
    return {
        "fixed_lengths": {key: length for key, length in lengths.items() if length},
        "tokenizer_file": probes.tokenising(others, map(round_trip, others)),
    }


def _computation(whole: Any) -> Settings:
    config = whole if whole.is_encoder_decoder else whole.get_text_config(decoder=True)
    # A key that the class does not take is only carried along. Of other code we cannot tell.
    is_remote = type(config).__module__.startswith("transformers_modules.")
    taken = inspect.signature(type(config)).parameters
    settings = {
        key: plain(value)
        for key, value in config.to_dict().items()
        if (is_remote or key in taken) and not _IDLE.search(key) and key not in PADDED_SIZES
    }
    settings["model_type"] = _SAME_ARCHITECTURE.get(config.model_type, config.model_type)
    settings[SLIDING_WINDOW] = getattr(config, SLIDING_WINDOW, None) or None
    if window := getattr(config, WINDOW, None):
        settings[WINDOW] = window
        settings.pop(config.attribute_map.get(WINDOW), None)
    return settings | _rope(getattr(config, "rope_parameters", None) or {})


def _rope(parameters: Mapping[str, Any], prefix: str = "") -> Settings:
    """Under the names that config.json had before transformers 5, which most files still have."""
    settings: Settings = {}
    for key, value in parameters.items():
        if isinstance(value, Mapping):
            settings |= _rope(value, "" if key == "full_attention" else f"{key}.")
        elif key in ("rope_theta", ROPE_TYPE):
            settings[prefix + key] = plain(value)
        elif key != "type" and value is not None and (key, value) != ("partial_rotary_factor", 1):
            settings[f"{prefix}rope_scaling.{key}"] = plain(value)
    return settings
