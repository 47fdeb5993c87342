import math
from dataclasses import replace

import pytest
import regex

from glotgate.benchmarks.preflight_sources import BUILT_IN, built_in_texts, has_text
from glotgate.data import hub
from glotgate.data.languages import all_languages
from glotgate.data.missing import Missing, MissingFilesError
from glotgate.data.scripts import in_another_script
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.golden.recorder import record_of
from glotgate.models.interface import (
    Capability,
    Likelihood,
    LikelihoodRequest,
    ModelInfo,
    TextAnswer,
    TextRequest,
    TokenCount,
)
from glotgate.settings import load_project
from glotgate.suites.catalog import BENCHMARKS
from glotgate.suites.overrides import overridden
from glotgate.suites.suite_table import SettingsTable
from glotgate.tasks.base import Cell
from glotgate.tasks.fitted import fitted, with_options
from glotgate.tasks.running import evaluate
from tests.support.scripted import models_of

WORDS = [f"wor{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


class Reader:
    """Repeats what it is told, and recalls a code from up to `reach` tokens back."""

    def __init__(self, *, window=8192, reach=math.inf, bytes_a_token=1, **info):
        self.window, self.reach, self.bytes_a_token = window, reach, bytes_a_token
        usual = {"capabilities": frozenset(Capability), "tuned_for_chat": True}
        self.info = ModelInfo("reader", {}, {"window": str(window)}, **usual | info)
        self.requests = []

    def ask(self, requests):
        self.requests += requests
        return list(map(self.answer, requests))

    def answer(self, request):
        if isinstance(request, TextRequest):
            return self.write(request)
        if not isinstance(request, LikelihoodRequest):
            return TokenCount(self.tokens(request.text))
        whole = f"{request.prompt.text} {request.text}"
        if self.tokens(whole) > self.window:
            raise GlotgateError("It exceeds the window.")
        bits = [4.0] * len(whole)
        for fact in regex.finditer(r"\[\S+ = (\d{5})", whole):
            between = whole[: fact.start()].partition(fact[0])[2]
            if between and self.tokens(between) <= self.reach:
                bits[fact.start(1) : fact.end(1)] = [0.0] * 5
        return Likelihood((1,) * len(request.text), tuple(bits[-len(request.text) :]))

    def write(self, request):
        return TextAnswer("", request.prompt.text)

    def tokens(self, text):
        return round(len(text.encode()) / self.bytes_a_token)


class Downloads:
    """The Hub's files by name. With none, it cannot be reached."""

    def __init__(self):
        self.files = {}

    def __call__(self, repo, names, commit):
        if not self.files:
            raise MissingFilesError(Missing("The Hub cannot be reached", repo))
        return hub.HubFile(self.files[names[0]], "c0ffee")


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    monkeypatch.setattr(hub.Downloader, "download", stand_in := Downloads())
    return stand_in


def run(cell_id, model, golden=None, data=None, limit=None, **options):
    name, _, language = cell_id.partition("/")
    benchmark = BENCHMARKS[name]
    settings = replace(benchmark.defaults, options={**benchmark.defaults.options, **options})
    cell = Cell(benchmark, benchmark.variant(language), settings)
    header = golden and record_of(golden, True).header
    files = DataFiles(data, recorded={cell.id: header} if golden else None)
    cell = fitted(cell, files, model, header and header.settings)
    return evaluate(cell, files, models_of(model), limit)


def header_of(run):
    return record_of(run, True).header


def prompts_of(run):
    return [question.prompt for question in run.questions]


def write_own(folder, code, sentences=24):
    (folder / "text").mkdir(exist_ok=True)
    lines = [f"{word} stands here, in a sentence." for word in WORDS[:sentences]]
    (folder / "text" / f"{code}.txt").write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    return folder


def write_sib(folder):
    rows = [f"{at}\ttravel\t{word} is a word." for at, word in enumerate(WORDS)]
    path = folder / "sib200" / "eng_Latn" / "test.tsv"
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(["index_id\tcategory\ttext", *rows]))
    return path


@pytest.mark.parametrize("code", built_in_texts())
def test_every_built_in_language_fills_its_three_cells(code):
    texts = built_in_texts()[code]
    assert code in all_languages()
    for text in (texts.instruction, *texts.questions, *texts.sentences.splitlines()):
        assert not in_another_script([text], code)
    for name, items in {"preflight_text": 24, "preflight_chat": 16, "long_recall": 16}.items():
        questions = run(f"{name}/{code}", Reader()).questions
        assert len({question.item.source for question in questions}) == items


def test_lang_adds_languages_to_preflight():
    suite = load_project(None).suite("preflight").narrowed(["Yoruba,Hausa", "en"])
    assert {cell.id for cell in suite.cells} == {
        f"{name}/{code}"
        for name in ("preflight_text", "preflight_chat", "long_recall", "divergence")
        for code in ("eng_Latn", "hin_Deva", "yor_Latn", "hau_Latn")
    }


def test_offline_it_says_whose_text_it_runs_on():
    (warning,) = run("preflight_text/eng_Latn", Reader()).warnings
    assert "model-written" in warning
    assert "Yoruba" in warning


def test_the_users_file_outranks_sib200_which_outranks_the_built_in_text(tmp_path):
    def source():
        header = header_of(run("preflight_text/eng_Latn", Reader(), data=tmp_path))
        return header.settings["options"]["source"], header.n

    assert source() == ("built-in", 24)
    write_sib(tmp_path)
    assert source() == ("sib200", 24)
    write_own(tmp_path, "eng_Latn", 20)
    assert source() == ("own", 20)


@pytest.mark.parametrize("name", ["preflight_text", "long_recall"])
def test_a_golden_keeps_its_source_whether_or_not_the_hub_answers(name, downloads, tmp_path):
    cell = f"{name}/eng_Latn"
    offline = run(cell, Reader())
    downloads.files = {"data/eng_Latn/test.tsv": write_sib(tmp_path)}
    online = run(cell, Reader())
    assert header_of(online).revisions == {"Davlan/sib200": "c0ffee"}
    assert run(cell, Reader(), offline).questions == offline.questions != online.questions
    downloads.files = {}
    with pytest.raises(GlotgateError, match="cannot be reached"):
        run(cell, Reader(), online)


def test_a_file_that_the_golden_does_not_use_is_mentioned(tmp_path):
    golden = run("preflight_text/eng_Latn", Reader())
    later = run("preflight_text/eng_Latn", Reader(), golden, write_own(tmp_path, "eng_Latn"))
    assert "text/eng_Latn.txt is not read" in later.warnings[0]


@pytest.mark.parametrize("name", ["preflight_text", "preflight_chat", "long_recall"])
def test_a_language_with_no_text_is_told_what_to_give(name, tmp_path):
    assert not has_text("pcm_Latn")
    with pytest.raises(GlotgateError, match=r"DIR/text/pcm_Latn\.txt and pass --data DIR"):
        run(f"{name}/pcm_Latn", Reader())
    with pytest.raises(GlotgateError, match=r"has 11 different sentences\. Give at least 12"):
        run(f"{name}/pcm_Latn", Reader(), data=write_own(tmp_path, "pcm_Latn", 11))
    assert header_of(run(f"{name}/pcm_Latn", Reader(), data=write_own(tmp_path, "pcm_Latn"))).n > 15


@pytest.mark.parametrize("code", ["eng_Latn", "hin_Deva", "zho_Hans"])
def test_a_sliding_window_of_1024_tokens_loses_every_code(code):
    golden = run(f"long_recall/{code}", Reader(bytes_a_token=3))
    sliding = run(f"long_recall/{code}", Reader(bytes_a_token=3, reach=1024), golden)
    assert header_of(golden).scores == {"code_recall": 100}
    assert header_of(sliding).scores == {"code_recall": 0}


def test_the_text_is_read_once_and_no_tokenizer_changes_it():
    golden = run("long_recall/eng_Latn", model := Reader(bytes_a_token=4))
    [asked] = [each for each in model.requests if isinstance(each, LikelihoodRequest)]
    assert 2000 < model.tokens(asked.prompt.text + asked.text) < 2100
    other = run("long_recall/eng_Latn", Reader(bytes_a_token=2), golden)
    assert prompts_of(other) == prompts_of(golden)


def test_the_text_fits_the_approved_window_and_not_one_that_shrank():
    short = run("long_recall/eng_Latn", Reader(window=1024), tokens=16384)
    assert 800 < len(prompts_of(short)[-1].text) < 1024
    golden = run("long_recall/eng_Latn", Reader())
    with pytest.raises(GlotgateError, match="window"):
        run("long_recall/eng_Latn", Reader(window=2048), golden)


def test_a_limit_changes_no_items_recall():
    def recalls(limit):
        done = run("long_recall/eng_Latn", Reader(reach=1600), limit=limit)
        return {
            item["id"]: item["counts"]["code_recall"][0] for item in record_of(done, True).items
        }

    assert set(recalls(None).values()) == {0, 1}
    assert recalls(5).items() < recalls(None).items()


@pytest.mark.parametrize("tokens", [0, 2**30])
def test_a_length_out_of_range_is_refused(tokens):
    with pytest.raises(GlotgateError, match="must be from 1,024"):
        run("long_recall/eng_Latn", Reader(), tokens=tokens)


def test_logprobs_that_are_no_numbers_are_no_score():
    golden, broken = run("long_recall/eng_Latn", Reader()), Reader()
    broken.answer = lambda request: Likelihood((5,), (math.nan,))
    with pytest.raises(GlotgateError, match="NaN"):
        run("long_recall/eng_Latn", broken, golden)


@pytest.mark.parametrize(
    ("name", "lack"),
    [
        ("preflight_chat", {"tuned_for_chat": False}),
        ("preflight_text", {"capabilities": frozenset()}),
        ("long_recall", {"capabilities": frozenset()}),
        ("long_recall", {"window": 128}),
    ],
)
def test_what_the_approved_model_cannot_do_is_asked_of_no_candidate(name, lack):
    golden, able = run(f"{name}/eng_Latn", Reader(**lack)), Reader()
    assert header_of(golden).advisory
    assert "guards nothing" in golden.warnings[0]
    assert header_of(run(f"{name}/eng_Latn", able, golden)) == header_of(golden)
    assert not able.requests


def test_a_server_needs_no_bare_likelihood_but_cannot_lose_them_all():
    golden = run("preflight_text/eng_Latn", Reader(capabilities={Capability.LIKELIHOOD}))
    assert not header_of(golden).advisory
    with pytest.raises(GlotgateError, match="no log-probabilities for a text, unlike the approved"):
        run("preflight_text/eng_Latn", Reader(capabilities=frozenset()), golden)


def test_chats_are_asked_as_shipped_even_of_a_candidate_that_lost_its_end_token():
    golden = run("preflight_chat/yor_Latn", Reader())
    endless = Reader(tuned_for_chat=False)
    endless.write = lambda request: TextAnswer("", request.prompt.text, cut_off=True)
    assert header_of(golden).scores == {"ends_turn": 100}
    assert header_of(run("preflight_chat/yor_Latn", endless, golden)).scores == {"ends_turn": 0}
    decodings = [request.decoding for request in endless.requests]
    assert all(each.as_shipped and not each.stop for each in decodings)
    assert len({each.seed for each in decodings}) == 16
    roles = {tuple(turn.role for turn in each.prompt.history) for each in endless.requests}
    assert roles == {(), ("system", "user", "assistant", "user", "assistant")}


@pytest.mark.parametrize(("chosen", "budget"), [(8, 90), (500, 500)])
def test_a_suite_can_raise_the_budget_of_a_reply_but_not_lower_it(chosen, budget):
    benchmark, model = BENCHMARKS["preflight_chat"], Reader()
    cell = Cell(benchmark, benchmark.variant("en"), benchmark.defaults)
    cell = overridden(
        with_options(cell, {"reply_tokens": 90}), SettingsTable(max_new_tokens=chosen)
    )
    evaluate(cell, DataFiles(), models_of(model))
    assert {request.decoding.max_new_tokens for request in model.requests} == {budget}


def test_replies_in_another_language_are_a_symptom():
    english = Reader()
    english.write = lambda request: TextAnswer("", "I think that the answer is in the water.")
    assert header_of(run("preflight_chat/yor_Latn", Reader())).health["wrong_language"] == 0
    assert header_of(run("preflight_chat/yor_Latn", english)).health["wrong_language"] == 100


def test_a_template_that_refuses_a_system_prompt_gets_it_from_the_user():
    class NoSystem(Reader):
        def write(self, request):
            prompt = request.prompt
            if prompt.system or any(turn.role == "system" for turn in prompt.history):
                raise GlotgateError("System role not supported")
            return super().write(request)

    first = prompts_of(run("preflight_chat/eng_Latn", NoSystem()))[-1].history[0]
    assert first.role == "user"
    assert regex.match(r"Repeat each message.*\n\nThe market", first.content)
    with pytest.raises(GlotgateError, match="System role"):
        run("preflight_chat/eng_Latn", NoSystem(), run("preflight_chat/eng_Latn", Reader()))


def test_a_model_that_thinks_has_room_to():
    class Thinker(Reader):
        def write(self, request):
            if request.decoding.max_new_tokens < 1000:
                return TextAnswer("", "", cut_off=True, cut_off_thinking=True)
            return super().write(request)

    assert header_of(run("preflight_chat/eng_Latn", Thinker())).scores == {"ends_turn": 100}


@pytest.mark.parametrize(
    ("cell_id", "source", "said"),
    [
        ("preflight_text/swh_Latn", "sib20", "Did you mean sib200"),
        ("preflight_text/kmb_Latn", BUILT_IN, "kmb_Latn"),
    ],
)
def test_a_source_that_has_no_text_is_named(cell_id, source, said):
    with pytest.raises(GlotgateError, match=said):
        run(cell_id, Reader(), source=source)


def test_a_text_of_too_few_words_hides_no_facts(tmp_path):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/wol_Latn.txt").write_text("".join(f"Waaw {at}\n" for at in range(24)))
    with pytest.raises(GlotgateError, match="fewer than 16 different words"):
        run("long_recall/wol_Latn", Reader(), data=tmp_path)
