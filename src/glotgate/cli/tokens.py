"""A model's encoder without its weights. Only `show --model` imports this, since it is slow to."""

from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.failures import opening
from glotgate.models.local.loading import Loaded, without_weights
from glotgate.models.local.tokenizer import config_of, tokenizer_of
from glotgate.models.spec import ModelSpec


def encoder_of(spec: ModelSpec) -> Encoder:
    with opening(spec.name):
        checkpoint = find_checkpoint(spec, weights=False)
        config = config_of(checkpoint.base, spec)
        tokenizer = tokenizer_of(checkpoint, config, spec)
        if checkpoint.adapter:
            text = config.get_text_config()
            text.vocab_size = max(text.vocab_size, len(tokenizer))
        model = without_weights(checkpoint.base, config, spec)
        if checkpoint.adapter:
            # By this, the end token of an adapter's tokenizer counts as declared.
            model.peft_config = {}
        return Encoder(Loaded(model, tokenizer))
