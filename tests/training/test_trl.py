"""TRL's trainers replace the model's `forward` with a closure over the live model."""

import pytest
import trl
from accelerate.state import AcceleratorState
from datasets import Dataset
from peft import LoraConfig

import glotgate
from tests.support.tiny import tiny_model, tiny_tokenizer
from tests.training.trainers import callback_for, likelihood_in, losses

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = {
    "SFT": {"text": "Ẹ káàárọ̀"},
    "DPO": {"prompt": "Ẹ ", "chosen": "káàárọ̀", "rejected": "morning"},
}


@pytest.fixture(autouse=True)
def own_precision():
    """accelerate keeps one precision for the whole process."""
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def trainer_of(kind, lora, output, *callbacks):
    """TRL's defaults, which include mixed precision and gradient checkpointing."""
    settings = {"max_steps": 2, "logging_steps": 1, "learning_rate": 0.01, "use_cpu": True}
    settings |= {"save_strategy": "no", "disable_tqdm": True, "report_to": "none"}
    more = (
        {"peft_config": LoraConfig(target_modules="all-linear", lora_dropout=0.1)} if lora else {}
    )
    if kind == "DPO" and not lora:
        more["ref_model"] = tiny_model()
    return getattr(trl, f"{kind}Trainer")(
        tiny_model(attention_dropout=0.3),
        args=getattr(trl, f"{kind}Config")(str(output), **settings),
        train_dataset=Dataset.from_list([ROWS[kind]] * 2),
        processing_class=tiny_tokenizer(),
        callbacks=list(callbacks),
        **more,
    )


@pytest.mark.parametrize(("kind", "lora"), [("SFT", True), ("DPO", False)])
def test_a_look_scores_the_model_as_saved_and_leaves_the_losses(folder, kind, lora):
    callback = callback_for(folder, every=2, plain=False)
    trainer = trainer_of(kind, lora, folder / "out", callback)
    watched = losses(trainer)
    assert watched == losses(trainer_of(kind, lora, folder / "unwatched"))

    look = callback.decisions[2]
    assert look.outcome.model.runtime["path"] == "packed"
    saved = tiny_model()
    tuned = trainer.model.merge_and_unload() if lora else trainer.model
    saved.load_state_dict(tuned.state_dict())
    options = {"settings": folder / "glotgate.toml", "data": folder / "data"}
    evaluation = glotgate.evaluate(saved, tokenizer=tiny_tokenizer(), **options)
    expected = glotgate.gate(evaluation, next(folder.glob("out/_glotgate/start-*")))
    assert likelihood_in(look).new == pytest.approx(likelihood_in(expected).new, rel=1e-5)
    assert likelihood_in(look).new != pytest.approx(likelihood_in(look).old, rel=1e-4)
