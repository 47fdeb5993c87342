"""A small user's project, and runs in it: real pytest, or the driver in this process."""

import argparse
import contextlib
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from glotgate.errors import GlotgateError
from glotgate.files import bundled
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.options import GROUPS, RunOptions, add_options, names_in
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run
from glotgate.verdict.decision import RunFacts
from glotgate.verdict.policy import Policy
from tests.support.direct import without_engine
from tests.support.fake_server import preferring
from tests.support.forking import start_pytest

LANGUAGES = {"hau_Latn": "Hausa", "yor_Latn": "Yoruba"}
LABELS = ["science/technology", "travel", "politics", "sports", "health", "entertainment"]
ITEMS = 24
SETTINGS = """
default_suite = "mine"

[[suites.mine.run]]
benchmark = "sib200"
variants = ["hau_Latn", "yor_Latn"]
shots = 0

[[suites.mine.run]]
benchmark = "flores200"
variants = ["eng_Latn-hau_Latn", "eng_Latn-yor_Latn"]
shots = 1
max_new_tokens = 16
"""
CELLS = [
    "sib200/hau_Latn",
    "sib200/yor_Latn",
    "flores200/eng_Latn-hau_Latn",
    "flores200/eng_Latn-yor_Latn",
]


def sentence(language, number):
    """Made-up words, which start with the sentence's language and number."""
    rng = random.Random(f"{language}{number}")
    words = ("".join(rng.choices("abdefgiklmnostuy", k=5)) for _ in range(5))
    return f"{language[:3]}{number} {' '.join(words)}."


def translate(prompt):
    """What a perfect model writes."""
    if not (asked := re.search(r"eng(\d+) .*\n(\w+):$", prompt)):
        return " ok"
    number, name = asked.groups()
    [language] = (code for code in LANGUAGES if LANGUAGES[code] == name)
    return f" {sentence(language, number)}\nEnglish:"


def classify(prompt):
    found = re.search(r"'[a-z]{3}(\d+) ", prompt)
    return found and LABELS[int(found[1]) % len(LABELS)]


PERFECT = {"write": translate, "logprob": preferring(classify)}


def snapshot_of(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@dataclass
class Finished:
    status: int
    output: str
    folder: Path

    @property
    def results(self):
        return json.loads((self.folder / ".glotgate/results/results.json").read_bytes())

    @property
    def verdicts(self):
        return {cell["id"]: cell["verdict"] for cell in self.results["cells"]}

    @property
    def junit(self):
        """Each test's name, and whether it is a `failure`, an `error`, `skipped` or `ok`."""
        return {
            case.get("name"): next(
                (tag for tag in ("failure", "error", "skipped") if case.find(tag) is not None), "ok"
            )
            for case in ElementTree.parse(self.folder / "junit.xml").iter("testcase")
        }

    def ends(self, verdict, *phrases):
        assert self.results["verdict"] == verdict, self.output
        assert (self.status == 0) == (verdict == "pass"), self.output
        assert "INTERNALERROR" not in self.output
        for phrase in phrases:
            assert phrase in self.output, self.output
        return self


class Project:
    def __init__(self, folder, model_options, server=None):
        self.folder, self.model_options, self.server = folder, model_options, server
        self.golden = folder / "golden" / "mine"

    @classmethod
    def served_by(cls, server, folder):
        return cls(folder, ["--endpoint", server.url, "--model", server.name], server)

    def create(self):
        for name in ("test_sib200.py", "test_flores200.py", "test_own_benchmarks.py"):
            self.write(f"evals/{name}", (bundled("evals") / name).read_text())
        shutil.copy(bundled("evals").parent / "conftest.py", self.folder)
        self.write("pytest.ini", "[pytest]\naddopts = -p glotgate.plugin\n")
        self.write("glotgate.toml", SETTINGS)
        for language in ("eng_Latn", *LANGUAGES):
            for split, numbers in (("devtest", range(ITEMS)), ("dev", range(100, 104))):
                lines = "".join(f"{sentence(language, number)}\n" for number in numbers)
                self.write(f"data/flores200/{split}/{language}.{split}", lines)
                rows = "".join(f"{n}\t{LABELS[n % 6]}\t{sentence(language, n)}\n" for n in numbers)
                path = f"data/sib200/{language}/{split.replace('devtest', 'test')}.tsv"
                self.write(path, f"index_id\tcategory\ttext\n{rows}")
        return self

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def configure(self, more):
        self.write("glotgate.toml", SETTINGS + more)

    def _arguments(self, options):
        usual = ("evals", "--junitxml=junit.xml", "--data=data", *self.model_options)
        return list(map(str, (*usual, *options)))

    def start(self, *options):
        log = Path(tempfile.mkdtemp(dir=self.folder.parent), "output.txt")
        process = start_pytest(self._arguments(options), self.folder, log)
        process.log = log
        return process

    def wait(self, process):
        try:
            process.join(300)
            assert process.exitcode is not None, "pytest did not end"
        finally:
            process.kill()
        return Finished(process.exitcode, process.log.read_text("utf-8"), self.folder)

    def run_afresh(self, *options):
        """As `run`, in a Python that has imported nothing yet."""
        ended = subprocess.run(
            [sys.executable, "-m", "pytest", *self._arguments(options)],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        return Finished(ended.returncode, ended.stdout, self.folder)

    def run(self, *options):
        return self.wait(self.start(*options))

    def record(self, *options):
        return self.run("--snapshot-update", *options)

    def decide(self, *options, recording=False, engine=False):
        """As `run`, through the same driver, without pytest. A server needs no `engine`."""
        parser, notes = argparse.ArgumentParser(), []
        add_options(parser.add_argument, *names_in(*GROUPS))
        is_direct = self.server and not engine
        asking = without_engine(self.server) if is_direct else contextlib.nullcontext()
        with contextlib.chdir(self.folder), asking:
            arguments = parser.parse_args(map(str, ("--data=data", *self.model_options, *options)))
            try:
                plan = Plan.of(
                    replace(RunOptions.parsed(arguments), recording=recording), self.folder
                )
                decision = Run(plan).answer().decision()
                if recording:
                    notes = decision.record_golden(plan.golden_folder, decision.cells)
            except GlotgateError as error:
                facts = RunFacts(troubles=[str(error)])
                decision = Decision(RecordSet(), RecordSet(), Policy(), facts)
        decision.write(self.folder / ".glotgate/results")
        return Finished(int(not decision), "\n".join([str(decision), *notes]), self.folder)

    def approve(self, *options, engine=False):
        """As `record`, without pytest."""
        return self.decide(*options, recording=True, engine=engine)
