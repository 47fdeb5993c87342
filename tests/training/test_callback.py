import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from transformers import TrainerCallback

from glotgate import GlotgateError
from glotgate.stats.false_alarms import share_of_look
from tests.plugin.project import Project
from tests.training.trainers import callback_for, trainer_of

RISE = "eval_glotgate/yor_Latn/bits_per_byte_rise"


class Board(TrainerCallback):
    """Hears what TensorBoard would."""

    def __init__(self):
        self.heard = {}

    def on_log(self, args, state, control, logs, **_):
        self.heard.setdefault(state.global_step, {}).update(logs)


@pytest.fixture
def folder(tmp_path):
    return Project(tmp_path, []).create().folder


def losses(trainer):
    trainer.train()
    return [
        (entry["step"], entry["loss"]) for entry in trainer.state.log_history if "loss" in entry
    ]


@pytest.mark.parametrize(("lora", "every"), [(False, None), (True, 2)], ids=["whole", "lora"])
def test_it_logs_each_look_and_leaves_the_losses_as_they_were(folder, lora, every):
    board, callback = Board(), callback_for(folder, every=every)
    watched = losses(trainer_of(folder, board, callback, lora=lora))

    assert watched == losses(trainer_of(folder, lora=lora))
    assert [step for step, _ in watched] == [1, 2, 3, 4]
    assert [step for step, logs in board.heard.items() if RISE in logs] == [2, 4]
    assert board.heard[4][RISE] == pytest.approx(rise_in(callback.decisions[4]), abs=0.001)
    assert (folder / "out/_glotgate/step-4/report.html").is_file()


def likelihood_in(decision):
    [cell] = decision.cells.values()
    return next(check for check in cell.checks if check.kind == "likelihood")


def rise_in(decision):
    check = likelihood_in(decision)
    return 100 * check.change / check.old


def test_it_stops_on_a_failure_and_a_resumed_training_keeps_its_starting_model(folder):
    stopping, resumed = callback_for(folder, stop=True), callback_for(folder)
    trainer = trainer_of(folder, stopping, save_strategy="steps", save_steps=2)
    trainer.train()
    assert (trainer.state.global_step, stopping.decisions[2].verdict) == (2, "fail")

    trainer_of(folder, resumed).train(resume_from_checkpoint=True)
    first, second = likelihood_in(stopping.decisions[2]), likelihood_in(resumed.decisions[4])
    assert second.old == first.old
    # Likelihood's tenth of the false alarms, and this look's part of that.
    assert first.alpha == second.alpha == pytest.approx(0.05 * 0.1 * 0.9 / 2)


@pytest.mark.parametrize("planned", [1, 7])
def test_any_number_of_looks_stays_within_the_false_alarm_rate(planned):
    assert 0.99 < sum(share_of_look(look, planned) for look in range(1, 1000)) <= 1


def test_what_it_cannot_serve_is_refused_before_the_first_step(folder):
    sharded = trainer_of(folder)
    sharded.args.fsdp = True
    with pytest.raises(GlotgateError, match="shard"):
        callback_for(folder).on_train_begin(sharded.args, sharded.state, sharded.control)
    trainer = trainer_of(folder, callback_for(folder, golden=folder / "absent"))
    with pytest.raises(GlotgateError, match="has no record of"):
        trainer.train()
    assert trainer.state.global_step == 0
    with pytest.raises(GlotgateError, match="No check could have failed"):
        trainer_of(folder, callback_for(folder, limit=6)).train()
    with pytest.raises(GlotgateError, match="takes no adapter"):
        callback_for(folder, adapter="x")


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface")
def test_under_two_processes_one_looks_and_both_stop(folder):
    shared = os.environ | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"MASTER_ADDR": "127.0.0.1"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.training.trainers", folder, rank],
            cwd=Path(__file__).parents[2],
            env=shared | {"RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    endings = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in "01"]
    assert endings == [{"step": 2, "looks": [2]}, {"step": 2, "looks": []}]
