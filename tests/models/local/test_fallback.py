"""A fast path that fails or disagrees costs time, and never the run or a right answer."""

from dataclasses import replace

import pytest
import torch
from accelerate.utils import send_to_device

from glotgate.errors import GlotgateError
from glotgate.models.interface import ChoiceRequest, Prompt
from glotgate.models.local import onednn
from glotgate.models.local.branched.rows import Rows
from glotgate.models.local.jobs import GenerateJob, ScoreJob
from glotgate.models.local.packed import forward, kernel, row_attention, runner, scheduler
from glotgate.models.local.packed.cache import Cache
from glotgate.models.local.packed.tree import Tree
from glotgate.models.local.packed.tree_attention import TreePacking
from glotgate.models.local.paths import fastest_runner
from tests.models.local.helpers import QUESTION, ask, expected_logprobs, logprobs, opened
from tests.models.local.solo import solo_ratings, solo_tokens
from tests.models.local.test_architectures import PROMPTS, assert_runs_as_it_does_alone, build
from tests.models.packed.reference import CRAMPED, architecture, chosen_runner, close_to, in_order
from tests.support.tiny import tiny_model

FUSED = "_scaled_dot_product_flash_attention_for_cpu"


def fail(*_, **__):
    raise RuntimeError("no kernel found to launch")


def setback_of(model, path):
    chosen, [setback] = fastest_runner(model, pytest.fail)
    assert chosen.path == path
    return setback


def test_failures_in_the_probe_leave_the_plain_path_and_their_reasons(tiny_checkpoint, monkeypatch):
    monkeypatch.setattr(runner, "forward", fail)
    monkeypatch.setattr(Rows, "read", fail)
    backend = opened(tiny_checkpoint)
    assert backend.info.runtime["path"] == "plain"
    assert backend.info.warnings == tuple(
        f"{backend.info.name} left the {path} path for the slower plain one: "
        "RuntimeError: “no kernel found to launch”."
        for path in ("packed", "branched")
    )
    assert logprobs(backend) == pytest.approx(expected_logprobs(tiny_model()), abs=1e-3)


def test_a_failure_after_the_probe_is_reported_once(tiny_checkpoint, monkeypatch, caplog):
    backend = opened(tiny_checkpoint)
    monkeypatch.setattr(runner, "forward", fail)
    for _ in range(2):
        answer, _ = ask(backend, QUESTION, ChoiceRequest(Prompt("a"), ("b",)))
        assert answer.logprobs == pytest.approx(expected_logprobs(tiny_model()), abs=1e-3)
    assert backend.info.runtime["path"] == "packed, then plain"
    assert list(backend.info.warnings) == caplog.messages
    assert ["no kernel found" in warning for warning in caplog.messages] == [True]


def test_a_failure_midway_keeps_finished_rows_and_still_rates_the_others(monkeypatch):
    model, warnings = tiny_model(), []
    jobs = [
        GenerateJob(prompt, count, lambda _: False, reference=(5, 6))
        for prompt, count in zip(PROMPTS, (6, 1, 6, 6), strict=True)
    ]
    jobs[2] = replace(jobs[2], reference=())
    expected = [
        (
            solo_tokens(model, job),
            close_to(solo_ratings(model, job.prompt, job.reference)) if job.reference else (),
        )
        for job in jobs
    ]
    chosen, _ = fastest_runner(model, warnings.append)
    results = chosen.generate(jobs)
    first = next(results)
    monkeypatch.setattr(runner, "forward", fail)
    assert in_order([first, *results]) == expected
    assert len(warnings) == 1
    assert not any(weight.is_mkldnn for weight in model.parameters())


def test_what_the_plain_path_cannot_do_either_is_still_an_error():
    model = tiny_model()
    chosen, _ = fastest_runner(model, lambda _: None)
    model.model.norm.weight.data.fill_(torch.nan)
    with pytest.raises(GlotgateError, match="NaN"):
        list(chosen.score([ScoreJob((3,), ((4,),))]))


def test_the_probe_sees_tokens_that_meet_outside_attention():
    model = tiny_model()
    model.model.layers[0].mlp.register_forward_hook(lambda _, __, output: output.cumsum(1))
    chosen, setbacks = fastest_runner(model, pytest.fail)
    assert chosen.path == "plain"
    assert ["choices differ" in each for each in setbacks] == [True, True]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_probe_meets_a_window_that_is_far_longer_than_itself(dtype, monkeypatch):
    model = tiny_model("mistral", sliding_window=4096).to(dtype)
    monkeypatch.setattr(forward, "Layer", lambda *a, **k: kernel.Layer(*a, **k | {"window": None}))
    assert "choices differ" in setback_of(model, "branched")
    assert model.config.sliding_window == 4096


def test_the_probe_generates(monkeypatch):
    def overweight(*arguments):
        output, total = kernel.attend(*arguments)
        return output, total * 2

    monkeypatch.setattr(row_attention, "attend", overweight)
    assert "reference tokens differ" in setback_of(tiny_model(), "branched")


def test_the_probe_has_a_draft_that_goes_wrong(monkeypatch):
    advance = scheduler.Scheduler._advance

    def trusting(self, span, first_read, chosen):
        guesses = iter(span.tokens[len(span.tokens) - span.reads + 1 :])
        advance(self, span, first_read, lambda *read: next(guesses, None) or chosen(*read))

    monkeypatch.setattr(scheduler.Scheduler, "_advance", trusting)
    assert "outputs with a draft differ" in setback_of(tiny_model(), "branched")


def test_attention_with_an_option_that_we_do_not_know_is_not_packed():
    model = tiny_model()
    model.model.layers[1].self_attn.register_forward_pre_hook(
        lambda _, args, options: (args, options | {"block_indices": [0]}), with_kwargs=True
    )
    chosen_runner(model, "branched")


def test_soft_capping_is_in_the_reference_whatever_attention_the_model_came_with():
    model = architecture("gemma2")
    model.config._attn_implementation = "sdpa"
    chosen_runner(model, "packed")


@pytest.mark.parametrize("change", ["fails", "gives its total in bits"])
def test_a_private_kernel_that_changed_or_is_missing_is_done_without(change, monkeypatch, request):
    usual = getattr(torch.ops.aten, FUSED)

    def in_bits(*arguments, **options):
        output, total = usual(*arguments, **options)
        return output, total * 1.4427

    assert kernel.fused_kernel_works(torch.device("cpu"), torch.float32, 8)
    assert kernel.fused_kernel_works(torch.device("cpu"), torch.bfloat16, 8)
    kernel.fused_kernel_works.cache_clear()
    request.addfinalizer(kernel.fused_kernel_works.cache_clear)
    monkeypatch.setattr(torch.ops.aten, FUSED, fail if change == "fails" else in_bits)
    assert_runs_as_it_does_alone(build("gpt_oss"), "packed")


@pytest.mark.parametrize("fault", ["the call changed", "a layer reads another's weights"])
def test_onednn_is_given_up_and_the_path_is_kept(fault, monkeypatch):
    model = tiny_model()
    if fault == "the call changed":
        monkeypatch.setattr(onednn._OneDnnLinear, "forward", fail)
    else:
        mlp = model.model.layers[0].mlp
        mlp.register_forward_hook(lambda mlp, _, output: output + mlp.up_proj.weight[0])
    assert_runs_as_it_does_alone(model, "packed")
    assert not any(weight.is_mkldnn for weight in model.parameters())


@torch.inference_mode()
def packed_pass(model):
    tree = Tree.of_sequence((3, 4, 5))
    packing = TreePacking(tree, next(tree.packs(CRAMPED)), Cache(1, 3), CRAMPED)
    return forward.forward(model, packing, [0, 2])


def test_the_positions_to_read_stay_off_a_sharded_models_first_device():
    model = tiny_model()
    expected = packed_pass(model)

    def send(_model, arguments, options):
        sent = send_to_device(options["logits_to_keep"], "meta")
        return arguments, options | {"logits_to_keep": sent}

    model.register_forward_pre_hook(send, with_kwargs=True)
    assert torch.equal(packed_pass(model), expected)


def test_each_layer_attends_on_its_own_device():
    model = architecture("mistral")
    for part in (model.model.layers[1], model.model.norm, model.lm_head):
        part.to("meta").register_forward_pre_hook(
            lambda _, *inputs: send_to_device(inputs, "meta"), with_kwargs=True
        )
    logits = packed_pass(model)
    assert (logits.device.type, len(logits)) == ("meta", 2)
