import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from transformers import TrainerCallback

from glotgate import GlotgateError
from glotgate.report.folder import claimed
from glotgate.stats.false_alarms import share_of_look
from tests.plugin.project import Project, snapshot_of
from tests.support.forking import exit_codes
from tests.training.trainers import callback_for, likelihood_in, losses, trainer_of

RISE = "eval_glotgate/yor_Latn/bits_per_byte_rise"


class Board(TrainerCallback):
    """Hears what TensorBoard would."""

    def __init__(self):
        self.heard = {}

    def on_log(self, args, state, control, logs, **_):
        self.heard.setdefault(state.global_step, {}).update(logs)


@pytest.mark.parametrize(
    ("lora", "options"),
    [(False, {"suite": "writing"}), (True, {"every": 2})],
    ids=["whole", "lora"],
)
def test_it_logs_each_look_and_leaves_the_losses_as_they_were(folder, lora, options):
    board, callback = Board(), callback_for(folder, plain=False, **options)
    watched = losses(trainer_of(folder, board, callback, lora=lora))

    assert watched == losses(trainer_of(folder, lora=lora))
    assert [step for step, _ in watched] == [1, 2, 3, 4]
    assert [step for step, logs in board.heard.items() if RISE in logs] == [2, 4]
    assert board.heard[4][RISE] == pytest.approx(rise_in(callback.decisions[4]), abs=0.001)
    assert (folder / "out/_glotgate/step-4/report.html").is_file()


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
    # The only score's 99% of the false alarms, and this look's part of that.
    assert first.alpha == second.alpha == pytest.approx(0.05 * 0.99 * 0.9 / 2)
    assert steps_in(folder / "out/_glotgate") == ["step-2", "step-4"]

    # As a release that did not name its start left it, with a look from after the checkpoint.
    kept, saved = folder / "out/_glotgate", folder / "out/checkpoint-2/trainer_state.json"
    saved.write_text(saved.read_text().replace('"glotgate":', '"other":'))
    next(kept.glob("start-*")).rename(kept / "start")
    for manifest in list(kept.rglob("*.manifest")):
        manifest.unlink()
    trainer_of(folder, resumed, max_steps=3).train(resume_from_checkpoint=True)
    assert likelihood_in(resumed.decisions[3]).old == first.old
    assert steps_in(kept) == ["step-2", "step-3"]


def steps_in(results):
    return sorted(path.parent.name for path in results.glob("*/results.json"))


def test_a_new_training_clears_the_last_ones_files_alone_and_lends_it_no_start(folder):
    results, theirs = folder / "exp", {"start/model.safetensors", "step-4/notes.txt"}
    for name in theirs:
        Project(results, []).write(name, "mine")
    saving = {"save_strategy": "steps", "save_steps": 2}
    trainer_of(folder, callback_for(folder, results=results), **saving).train()
    trainer_of(folder, callback_for(folder, results=results), max_steps=2).train()

    assert steps_in(results) == ["step-2"]
    assert theirs <= snapshot_of(results).keys()
    [start] = results.glob("start-*")
    first = trainer_of(folder, callback_for(folder, results=results))
    with pytest.raises(GlotgateError, match="has no record of"):
        first.train(resume_from_checkpoint=str(folder / "out/checkpoint-2"))
    assert steps_in(results) == ["step-2"]
    trainer_of(folder, callback_for(folder, results=results, golden=start), max_steps=1).train()
    assert steps_in(results) == ["step-1"]


def test_a_training_holds_its_folder_until_it_ends_or_its_thread_starts_another(folder):
    def hook(name, trainer):
        handler = trainer.callback_handler
        getattr(handler, name)(trainer.args, trainer.state, trainer.control)

    callbacks = [callback_for(folder, every=1) for _ in range(2)]
    first, second = (trainer_of(folder, each) for each in callbacks)
    hook("on_train_begin", first)
    with ThreadPoolExecutor() as pool:
        assert "Another run" in str(pool.submit(hook, "on_train_begin", second).exception())
    # As in a notebook, where the first has raised and is still in memory.
    hook("on_train_begin", second)
    for trainer in (first, second):
        trainer.state.global_step = 1
        hook("on_step_end", trainer)
    assert [each.decisions[1].verdict for each in callbacks] == ["incomplete", "pass"]
    take = claimed(folder / "out/_glotgate").__enter__
    assert exit_codes(take) == [1]
    hook("on_train_end", second)
    assert exit_codes(take) == [0]


def test_each_epoch_is_a_look_and_one_that_cannot_be_written_passes_nothing(folder):
    Project(folder, []).write("out/_glotgate/step-1/summary.md", "mine")
    callback = callback_for(folder)
    by_epoch = {"max_steps": -1, "num_train_epochs": 2, "per_device_train_batch_size": 16}
    trainer_of(folder, callback, eval_strategy="epoch", learning_rate=0, **by_epoch).train()

    assert [each.verdict for each in callback.decisions.values()] == ["incomplete", "pass"]
    assert likelihood_in(callback.decisions[2]).alpha == pytest.approx(0.05 * 0.99 * 0.9 / 2)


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
        trainer_of(folder, callback_for(folder, limit=3)).train()
    for key, value in {"adapter": "x", "fail_fast": True}.items():
        with pytest.raises(GlotgateError, match=f"takes no {key}"):
            callback_for(folder, **{key: value})
    with pytest.raises(GlotgateError, match="every is a number of steps"):
        callback_for(folder, every=0.5)
    with pytest.raises(GlotgateError, match="tokenizer"):
        callback_for(folder).on_train_begin(
            trainer.args, trainer.state, trainer.control, model=trainer.model
        )


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface")
def test_under_two_processes_one_looks_and_both_stop(folder):
    shared = os.environ | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.training.trainers", folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=shared, check=True, timeout=240)
    endings = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in "01"]
    assert endings == [{"step": 2, "looks": [2]}, {"step": 2, "looks": []}]
