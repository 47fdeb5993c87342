"""Loading a checkpoint's config and tokenizer, which need no torch."""

from typing import Any

import transformers
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from glotgate.errors import GlotgateError
from glotgate.models.local.checkpoint import Checkpoint, ModelFiles
from glotgate.models.local.processor_template import fit_template, saved_template
from glotgate.models.spec import ModelSpec


def config_of(base: ModelFiles, spec: ModelSpec) -> Any:
    # Left unsaid, this would make transformers ask at the terminal.
    trust = spec.trust_remote_code
    return transformers.AutoConfig.from_pretrained(base.folder, trust_remote_code=trust)


def tokenizer_of(
    checkpoint: Checkpoint, config: PreTrainedConfig, spec: ModelSpec
) -> PreTrainedTokenizerBase:
    source = checkpoint.tokenizer_files
    missing = GlotgateError(
        f"{source.name} has no tokenizer. Save it there with `tokenizer.save_pretrained`."
    )
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source.folder, config=config, trust_remote_code=spec.trust_remote_code
        )
    except ValueError as error:
        if not source.has_tokenizer:
            raise missing from error
        # The parser's own message does not say which file is damaged.
        for file in source.folder.glob("tokenizer*.json"):
            source.read_json(file.name)
        raise
    # Given no files, transformers builds an empty tokenizer of the architecture's class.
    names = tokenizer.vocab_files_names.values()
    if names and not any((source.folder / name).is_file() for name in ["tokenizer.json", *names]):
        raise missing
    fit_template(tokenizer, saved_template(source.folder))
    return tokenizer
