import pytest

from glotgate.errors import GlotgateError
from glotgate.models.interface import (
    Capability,
    ChoiceRequest,
    LikelihoodRequest,
    Prompt,
)
from tests.models.local.helpers import ask, assert_rated_as, opened, writing
from tests.models.local.solo import solo_ratings

FLAN = "google/flan-t5-small"


def test_flan_t5_translates_and_scores_as_transformers_does():
    question, choices = "Is the sky blue on a clear day?", ("yes", "not at all")
    backend = opened(FLAN)
    written, scored, rated = ask(
        backend,
        writing("Translate to German: Thank you."),
        ChoiceRequest(Prompt(question), choices),
        LikelihoodRequest("not ሰላም all", Prompt(question)),
    )
    model, tokenizer = backend._loaded.model, backend._loaded.tokenizer
    [tokens] = model.generate(**tokenizer(written.prompt, return_tensors="pt"), max_new_tokens=12)
    assert written.output == tokenizer.decode(tokens, skip_special_tokens=True)
    assert "dank" in written.output.lower()
    for choice, logprob in zip(choices, scored.logprobs, strict=True):
        labels = tokenizer(choice, add_special_tokens=False, return_tensors="pt").input_ids
        loss = model(**tokenizer(question, return_tensors="pt"), labels=labels).loss
        assert logprob == pytest.approx(-loss.item() * labels.shape[1], abs=1e-3)
    answer = tokenizer.encode("not ሰላም all", add_special_tokens=False)
    assert_rated_as(rated, solo_ratings(model, tokenizer.encode(question), answer), charge=72)
    assert Capability.BARE_LIKELIHOOD not in backend.info.capabilities
    with pytest.raises(GlotgateError, match="not of a text by itself"):
        ask(backend, LikelihoodRequest("yes"))
