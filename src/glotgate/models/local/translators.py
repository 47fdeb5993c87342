"""How each family of translation models is told what to translate, and into which language.

The forms are those of transformers' tokenizers and model pages, and of TranslateGemma's template.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.models.local.loading import Loaded


class Part(Enum):
    TEXT = auto()
    # The tokens of the two languages.
    SOURCE = auto()
    TARGET = auto()
    EOS = auto()
    # The token that the model's config begins an output from.
    START = auto()


@dataclass(frozen=True)
class Convention:
    name: str
    # Matches a tag that names a language, and captures the language's code.
    tag: str
    # Where to look for tags, given the tokenizer.
    tags_in: Callable[[Any], Iterable[str]] = lambda tokenizer: tokenizer.get_vocab()
    encoder: tuple[Part, ...] = (Part.SOURCE, Part.TEXT, Part.EOS)
    decoder: tuple[Part, ...] = (Part.START, Part.TARGET)
    # Whether the target's tag is written before the text, and the source has none.
    tag_in_text: bool = False
    # For a decoder with a template: the user's turn, from the text and the two tags.
    message: Callable[[str, str, str], dict[str, Any]] | None = None


def _gemma_message(text: str, source: str, target: str) -> dict[str, Any]:
    job = {"type": "text", "source_lang_code": source, "target_lang_code": target, "text": text}
    return {"role": "user", "content": [job]}


NLLB = Convention("NLLB", r"([a-z]{3}_[A-Z][a-z]{3}).*", lambda each: each.get_added_vocab())
M2M100 = Convention(
    "M2M100", r"__(\w+)__", lambda each: {*each.lang_token_to_id, *each.get_added_vocab()}
)
MBART_50 = Convention("mBART-50", r"([a-z]{2,3})_[A-Z]{2}")
MBART = Convention(
    "mBART", MBART_50.tag, encoder=(Part.TEXT, Part.EOS, Part.SOURCE), decoder=(Part.TARGET,)
)
MADLAD = Convention(
    "MADLAD-400",
    r"<2([a-z]\w+)>",
    encoder=(Part.TEXT, Part.EOS),
    decoder=(Part.START,),
    tag_in_text=True,
)
MARIAN = replace(MADLAD, name="Marian", tag=r">>(\w+)<<")
TRANSLATE_GEMMA = Convention(
    "TranslateGemma",
    r"(.+)",
    # The template holds a table from codes to names.
    lambda each: re.findall(r"""["']([a-z]{2,3}(?:-\w+)*)["']\s*:""", each.get_chat_template()),
    message=_gemma_message,
)
BY_TOKENIZER = {
    "M2M100Tokenizer": M2M100,
    "MarianTokenizer": MARIAN,
    "MBart50Tokenizer": MBART_50,
    "MBartTokenizer": MBART,
}


def convention_of(loaded: Loaded) -> Convention | None:
    """None for a model that takes prompts. A translator whose form is not known is refused."""
    config, tokenizer = loaded.model.config, loaded.tokenizer
    if not config.is_encoder_decoder:
        return TRANSLATE_GEMMA if "target_lang_code" in str(tokenizer.chat_template) else None
    kind = type(tokenizer).__name__
    if config.model_type.lower().endswith("indictrans"):
        raise _refused("IndicTrans2", "needs its own toolkit to rewrite its input and its output")
    # It is published with M2M100's tokenizer in its config, and its own in a file beside that.
    own_tokenizer = Path(tokenizer.name_or_path, "tokenization_small100.py")
    if kind == "SMALL100Tokenizer" or own_tokenizer.is_file():
        raise _refused("SMaLL-100", "places its language tokens unlike M2M100")
    if any(re.fullmatch(NLLB.tag, token) for token in NLLB.tags_in(tokenizer)):
        return NLLB
    if kind in BY_TOKENIZER:
        return BY_TOKENIZER[kind]
    if "<2en>" in tokenizer.get_vocab():
        return MADLAD
    if hasattr(tokenizer, "src_lang") or config.model_type in ("m2m_100", "marian"):
        raise _refused(f"A {config.model_type} model with a {kind}", "names languages its own way")
    return None


def _refused(name: str, reason: str) -> GlotgateError:
    return GlotgateError(
        f"{name} {reason}, which glotgate does not support. Translate with its own code, and "
        "give the outputs to `glotgate score`."
    )
