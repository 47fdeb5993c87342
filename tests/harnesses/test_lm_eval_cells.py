"""lm-eval's tasks as cells and through the lm-eval model, beside lm-eval's own way of running."""

import json
import random
import tomllib
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path
from types import SimpleNamespace

import pytest

import glotgate as package
from glotgate.errors import GlotgateError
from glotgate.settings import load_project
from glotgate.tasks.lm_eval_requests import as_chat, prompt_of
from tests.benchmarks.own import talk
from tests.benchmarks.running import run
from tests.cli.commands import glotgate
from tests.harnesses.tasks import ROWS, TASKS, in_lm_evals_terms, reported, run_lm_eval, write_task
from tests.support.fake_server import FakeServer, preferring
from tests.support.scripted import ScriptedModel

pytestmark = pytest.mark.xdist_group("harnesses")


@pytest.fixture(scope="module")
def tiny():
    from tests.support.tiny import tiny_model, tiny_tokenizer

    model = tiny_model()
    # lm-eval hides special tokens in an output, where glotgate shows them.
    model.lm_head.weight.data[[0, 2, *range(259, 272)]] = 0
    return model, tiny_tokenizer()


@pytest.fixture(scope="module")
def folder(task_folder):
    """The tasks, on few enough rows for a real model."""
    few = task_folder.with_name("few")
    few.mkdir()
    (few / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS[:6]))
    for name in TASKS:
        write_task(few, name, tag="every")
    write_task(few, "begun_sw", **TASKS["sums_sw"], gen_prefix="Jibu ni")
    write_task(few, "led_sw", **TASKS["quiz_sw"], gen_prefix="Jibu:")
    # So narrow that one token is left to draw.
    sampling = {"until": [], "max_gen_toks": 4, "do_sample": True, "temperature": 5.0}
    narrow = {"generation_kwargs": sampling | {"top_p": 0.001}}
    write_task(few, "narrow_sw", **TASKS["sums_sw"] | narrow)
    shared = {"group": "all", "task": ["every", {"group": "inner", "task": []}]}
    (few / "all.yaml").write_text(json.dumps(shared))
    return few


def settings(tmp_path, folder, task, keys="", suite=""):
    path = tmp_path / "glotgate.toml"
    path.write_text(
        f'default_suite = "mine"\n[suites.mine]\nbenchmarks = ["kept"]\n{suite}\n'
        f'[benchmarks.kept]\nkind = "lm-eval"\ntask = {task!r}\ninclude_path = "{folder}"\n{keys}'
    )
    return path


@pytest.fixture(autouse=True)
def without_lm_evals_own_tasks(monkeypatch):
    """They take ten seconds to index."""
    monkeypatch.setattr("glotgate.suites.lm_eval_index._built_in", dict)


def evaluated(tiny, path, **options):
    return package.evaluate(tiny[0], tokenizer=tiny[1], settings=path, **options)


def flat(value):
    return (
        [leaf for each in value for leaf in flat(each)] if type(value) in (list, tuple) else [value]
    )


@pytest.mark.parametrize(
    ("tasks", "theirs", "ours"),
    [
        (list(TASKS), {}, {}),
        (["quiz_sw"], {"num_fewshot": 2}, {"shots": 2}),
        (["sums_sw"], {"num_fewshot": 2, "apply_chat_template": True}, {"shots": 2, "chat": True}),
        (["begun_sw"], {"num_fewshot": 1, "apply_chat_template": True}, {"shots": 1, "chat": True}),
        (["led_sw"], {"apply_chat_template": True}, {"chat": True}),
        (["narrow_sw"], {}, {}),
    ],
)
def test_cells_and_the_model_give_what_lm_evals_own_model_gives(
    tiny, folder, tmp_path, tasks, theirs, ours
):
    from lm_eval.models.huggingface import HFLM

    from glotgate.lm_eval import GlotgateLM

    peer = HFLM(tiny[0], tokenizer=tiny[1], batch_size=6)
    peer.get_model_info = dict
    expected = run_lm_eval(peer, folder, tasks, **theirs)
    adapted = run_lm_eval(GlotgateLM(*tiny), folder, tasks, **theirs)
    path = settings(tmp_path, folder, "all" if tasks[1:] else tasks[0])
    cells = evaluated(tiny, path, **ours).cells

    assert set(cells) == {f"kept/{task}" for task in tasks}
    for task in tasks:
        answers = [
            flat([row["resps"] for row in run["samples"][task]]) for run in (adapted, expected)
        ]
        assert answers[0] == pytest.approx(answers[1], abs=1e-3)
        scores, wanted = in_lm_evals_terms(cells[f"kept/{task}"].metrics), reported(expected, task)
        assert {key: scores[key] for key in wanted} == pytest.approx(wanted, rel=1e-3, abs=1e-5)


def test_a_text_beyond_the_window_has_lm_evals_likelihood(tiny):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    from glotgate.lm_eval import GlotgateLM
    from tests.support.tiny import tiny_model

    model, text = tiny_model(max_position_embeddings=16), ROWS[0]["swahili"]
    texts = [Instance("loglikelihood_rolling", {}, (text[:size],), 0) for size in (16, 17, 32, 55)]
    expected = HFLM(model, tokenizer=tiny[1]).loglikelihood_rolling(texts)

    found = GlotgateLM(model, tiny[1]).loglikelihood_rolling(texts)
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_continuation_that_the_model_would_write_is_greedy(tiny):
    from lm_eval.api.instance import Instance

    from glotgate.lm_eval import GlotgateLM

    model = GlotgateLM(*tiny)
    settings = {"until": [], "max_gen_toks": 1}
    asked = [
        Instance("generate_until", {}, (word, settings), 0) for word in ROWS[0]["swahili"].split()
    ]
    pairs = zip(asked, model.generate_until(asked), strict=True)
    context, text = next((each.args[0], text) for each, text in pairs if text.isascii() and text)

    rated = [Instance("loglikelihood", {}, (context, each), 0) for each in (text, "\x7f\x7f")]
    assert [greedy for _, greedy in model.loglikelihood(rated)] == [True, False]


def test_the_entry_point_and_the_registry_name_the_model():
    from lm_eval.api.registry import get_model

    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    [(name, target)] = project["entry-points"]["lm_eval.models"].items()

    assert EntryPoint(name, target, "lm_eval.models").load() is get_model("glotgate")
    assert get_model("dummy")


def test_a_tokenizer_that_would_be_ignored_is_refused(tmp_path):
    from glotgate.lm_eval import GlotgateLM

    with pytest.raises(GlotgateError, match="goes with a model in memory"):
        GlotgateLM.create_from_arg_string(f"pretrained={tmp_path},tokenizer={tmp_path / 'other'}")


def test_a_named_model_is_asked_through_the_engine():
    from lm_eval.api.instance import Instance

    from glotgate.lm_eval import GlotgateLM

    asked = [Instance("generate_until", {}, ("Habari", {"until": ["."], "max_gen_toks": 8}), 0)]
    with FakeServer(lambda prompt: " Nzuri sana. Na wewe?") as server:
        arguments = f"pretrained={server.name},endpoint={server.url}"
        model = GlotgateLM.create_from_arg_string(arguments, {"device": "cuda:0", "batch_size": 8})
        assert model.generate_until(asked) == [" Nzuri sana"]
        assert model.chat_template(True) == "the server's"
        model.close()
    with pytest.raises(GlotgateError, match="Did you mean dtype"):
        GlotgateLM("fake", dtyp="float16")


@pytest.mark.parametrize(("has_gpu", "devices"), [(True, ("cuda:0",)), (False, ())])
def test_lm_evals_default_gpu_is_used_only_if_there_is_one(monkeypatch, has_gpu, devices):
    from glotgate.lm_eval import GlotgateLM

    loaded = []
    monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
    waiting = SimpleNamespace(load=loaded.append)
    monkeypatch.setattr("glotgate.models.engine.waiting_engine", lambda *_: waiting)
    GlotgateLM(Path("models/new"), device="cuda:0")
    [plan] = loaded
    assert (plan.candidate.name, plan.candidate.devices) == ("models/new", devices)


def test_a_worse_model_fails_and_a_changed_task_is_not_comparable(tiny, folder, tmp_path):
    from tests.support.tiny import tiny_model

    write_task(folder, "pages_yo", **TASKS["pages_swahili"])
    path, state = settings(tmp_path, folder, "pages_yo"), random.getstate()
    evaluated(tiny, path).record()
    assert random.getstate() == state

    worse = evaluated((tiny_model(initializer_range=1.0), tiny[1]), path)
    assert package.gate(worse).cells["kept/pages_yo"].metrics["bits_per_byte"] > 15
    assert not package.gate(worse)

    write_task(folder, "pages_yo", **TASKS["pages_swahili"], metadata={"version": 2})
    [cell] = package.gate(evaluated(tiny, path)).cells.values()
    assert (cell.verdict, cell.language) == ("incomplete", "yor_Latn")
    assert cell.mismatches == ['other settings: version was "Yaml" and is now "2"']


def test_a_training_that_ruins_a_task_fails_and_keeps_its_losses(task_folder, tmp_path):
    from tests.support.tiny import tiny_model, tiny_tokenizer
    from tests.training.trainers import likelihood_in, losses, trainer_of

    options = {"settings": settings(tmp_path, task_folder, "pages_swahili"), "limit": 12}
    callback = package.GateCallback(**options, plain=True)
    watched = losses(trainer_of(tmp_path, callback, max_steps=3))

    start = package.evaluate(tiny_model(), tokenizer=tiny_tokenizer(), **options)
    bits = start.cells["kept/pages_swahili"].metrics["bits_per_byte"]
    assert callback.decisions[2].verdict == "fail"
    assert likelihood_in(callback.decisions[2]).old == pytest.approx(bits)
    assert watched == losses(trainer_of(tmp_path, max_steps=3))


def test_a_server_answers_tasks_unless_they_need_ranks(folder, tmp_path):
    def row_of(prompt):
        return next((row for row in ROWS if prompt.startswith(row["question"])), None)

    def write(prompt):
        """Right in three of the six rows."""
        row = row_of(prompt)
        return f"Ni {row['number']}\nSwali" if row and row["label"] else "Sijui"

    def choose(prompt):
        return (row := row_of(prompt)) and row["options"][row["label"]]

    def cells(*tasks):
        path = settings(tmp_path, folder, list(tasks))
        return package.evaluate(server.name, endpoint=server.url, settings=path).cells

    with FakeServer(write=write, logprob=preferring(choose)) as server:
        found = cells("sums_sw", "quiz_sw")
        with pytest.raises(GlotgateError, match="no token's rank"):
            cells("cloze")

    sums = found["kept/sums_sw"].metrics
    assert (sums["exact_match,strict"], sums["exact_match,flexible"]) == (0, 50)
    assert found["kept/quiz_sw"].metrics["acc,none"] == 100


def test_the_suites_decoding_outranks_the_tasks(folder, tmp_path):
    suite = 'max_new_tokens = 3\nstop = "."\ntemperature = 0.5'
    path = settings(tmp_path, folder, "sums_sw", 'language = "yo"', suite)
    [cell] = load_project(path).suite().cells

    run(cell, model := ScriptedModel())

    decodings = [request.decoding for request in model.requests]
    assert cell.variant.language == "yor_Latn"
    assert {(e.max_new_tokens, e.stop, e.temperature) for e in decodings} == {(3, (".",), 0.5)}


@pytest.mark.parametrize(
    ("group", "why"),
    [({"task": ["loop"]}, "contains itself"), ({"task": [{"tsak": "cloze"}]}, "cannot read loop")],
)
def test_a_group_that_cannot_be_read_is_named(tmp_path, group, why):
    (tmp_path / "loop.yaml").write_text(json.dumps({"group": "loop"} | group))
    with pytest.raises(GlotgateError, match=why):
        load_project(settings(tmp_path, tmp_path, "loop"))


def test_a_chat_that_the_engine_could_not_render_is_refused():
    with pytest.raises(GlotgateError, match="does not end with a user's message"):
        as_chat([{"role": "system", "content": "Jibu."}])
    with pytest.raises(GlotgateError, match="adds its own text"):
        prompt_of(as_chat(talk("Habari?")) + "Jibu:")


def test_a_groups_overrides_reach_its_tasks(folder, tmp_path):
    group = {
        "group": "few",
        "num_fewshot": 3,
        "task": [{"task": "quiz_sw", "description": "Jibu."}],
    }
    (folder / "few.yaml").write_text(json.dumps(group))

    shown = glotgate("show", "kept/quiz_sw", "--settings", settings(tmp_path, folder, "few"))

    assert (shown.count("Swali la"), shown.count("Jibu.")) == (4, 1)


def test_a_task_that_runs_code_needs_consent_before_its_module_is_imported(tiny, folder, tmp_path):
    mark = tmp_path / "imported"
    (folder / "risky.py").write_text(f"open({str(mark)!r}, 'w').close()\nsame = lambda rows: rows")
    (folder / "risky.yaml").write_text(
        "include: sums_sw.yaml\ntask: risky\ntag: x\nunsafe_code: true\n"
        "process_docs: !function risky.same"
    )

    with pytest.raises(GlotgateError, match="confirm_run_unsafe_code = true"):
        evaluated(tiny, settings(tmp_path, folder, "risky"))
    assert not mark.exists()

    evaluated(tiny, settings(tmp_path, folder, "risky", "confirm_run_unsafe_code = true"))
    assert mark.exists()


@pytest.mark.parametrize(
    ("changes", "options", "why"),
    [
        ({"generation_kwargs": {"until": [], "num_beams": 4}}, {}, "generates with num_beams"),
        ({"generation_kwargs": {"temperature": 1.0, "top_p": 90}}, {}, "top_p = 90"),
        ({"generation_kwargs": {"max_gen_toks": 9000}}, {}, "Nothing is cut short.*try fewer"),
        ({"doc_to_text": "{{absent}}"}, {}, "lm-eval raised UndefinedError in odd"),
        ({"doc_to_image": "english"}, {}, "has images or sound"),
    ],
)
def test_what_cannot_be_run_as_the_task_says_is_refused(
    tiny, folder, tmp_path, changes, options, why
):
    write_task(folder, "odd", **TASKS["sums_sw"] | changes)

    with pytest.raises(GlotgateError, match=why):
        evaluated(tiny, settings(tmp_path, folder, "odd"), **options)


def test_a_server_samples_as_the_task_says_or_is_refused():
    from glotgate.models.endpoint.dialects import Dialect
    from glotgate.models.interface import Decoding, Prompt

    decoding = Decoding(temperature=0.8, truncation=(("top_k", 5), ("top_p", 0.9)))

    def sent(dialect, prompt=None):
        return Dialect(dialect).request(prompt or Prompt("Habari"), decoding, {})[1]

    assert sent("vllm").items() >= {"top_k": 5, "top_p": 0.9, "min_p": 0}.items()
    assert sent("llama.cpp")["samplers"] == ["temperature", "top_k", "top_p"]
    with pytest.raises(GlotgateError, match="takes no top_k"):
        sent("standard")
    with pytest.raises(GlotgateError, match="gen_prefix"):
        sent("vllm", Prompt("Habari", chat=True, reply_opening="Jibu"))


def test_a_model_with_no_ranks_gives_choices_and_no_accuracy_of_zero(tiny):
    from lm_eval.api.instance import Instance

    from glotgate.lm_eval import GlotgateLM

    model = GlotgateLM(*tiny)
    info = replace(model._model.info, capabilities=frozenset())
    model._model = SimpleNamespace(info=info, ask=model._model.ask)
    rated = [Instance("loglikelihood", {}, ("Habari", each), 0, ("quiz", 0, 1)) for each in "ab"]

    assert len(model.loglikelihood(rated)) == 2
    with pytest.raises(GlotgateError, match="no token's rank"):
        model.loglikelihood(rated[:1])


def test_repeats_are_sampled_apart_and_alike_in_every_run(tiny):
    from lm_eval.api.instance import Instance

    from glotgate.lm_eval import GlotgateLM

    sampled = {"until": [], "max_gen_toks": 6, "do_sample": True, "temperature": 1.0}
    repeats = [Instance("generate_until", {}, ("Habari", sampled), 0)] * 3
    first, second = (GlotgateLM(*tiny).generate_until(repeats) for _ in range(2))

    assert len(set(first)) == 3
    assert first == second


def test_a_mistyped_task_or_key_is_named(folder, tmp_path):
    with pytest.raises(GlotgateError, match="Did you mean quiz_sw"):
        load_project(settings(tmp_path, folder, "quiz_sv"))
    with pytest.raises(GlotgateError, match=r"benchmarks\.kept.*Did you mean language"):
        load_project(settings(tmp_path, folder, "quiz_sw", 'languge = "sw"'))
    with pytest.raises(GlotgateError, match="absent is not a folder"):
        load_project(settings(tmp_path, tmp_path / "absent", "quiz_sw"))


def test_no_copy_of_a_tasks_own_files_is_cached(tiny, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cached")
    path = settings(tmp_path, folder, "cloze", "confidential = true")

    assert evaluated(tiny, path).cells["kept/cloze"].n == 6
    assert not list(tmp_path.glob("cached/**/*.arrow"))
