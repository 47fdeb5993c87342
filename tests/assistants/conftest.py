import json

import pytest

from glotgate.data.sources import DataFiles
from glotgate.golden.record_file import dumps, loads
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.settings import load_project
from glotgate.tasks.running import evaluate, questions_of
from glotgate.verdict.decision import RunFacts, decide
from tests.support.scripted import ScriptedModel, models_of


class Assistant:
    """A project with one benchmark. A model is a function from a prompt's text to its reply."""

    def __init__(self, folder, keys, rows, suite="", language='"Swahili"', file="rows.jsonl"):
        self.folder, self._file, self._language = folder, file, language
        lines = rows if isinstance(rows, str) else "\n".join(map(json.dumps, rows))
        (folder / file).write_text(lines, encoding="utf-8")
        self.describe(keys, suite)

    def describe(self, keys, suite=""):
        path = self.folder / "glotgate.toml"
        modules = 'modules = "checks.py"\n' * (self.folder / "checks.py").exists()
        path.write_text(
            f'{modules}[suites.ours]\nbenchmarks = "mine"\n{suite}\n'
            f'[benchmarks.mine]\nfile = "{self._file}"\nlanguage = {self._language}\n{keys}\n',
            encoding="utf-8",
        )
        project = load_project(path)
        self.suite, self.policy = project.suite("ours"), project.policy.for_suite("ours")

    def questions(self, at=0):
        return questions_of(self.suite.cells[at], DataFiles())

    def items(self, at=0):
        return [question.item for question in self.questions(at)]

    def run(self, reply, golden=None, judge=None, name="old"):
        """`reply` may take the request's seed as well."""

        def write(request):
            given = request.prompt.text, request.decoding.seed
            return reply(*given[: reply.__code__.co_argcount])

        models = models_of(ScriptedModel(write, name=name), judge and ScriptedModel(judge))
        runs = {}
        for cell in (each for each in self.suite.cells if each.benchmark.id == "mine"):
            drafts = golden.read(cell.id).drafts if golden else {}
            runs[cell.id] = evaluate(cell, DataFiles(), models, drafts=drafts)
        stored = [record_of(run, self.suite.store_outputs(run.cell)) for run in runs.values()]
        return RecordSet.of(stored), runs

    def gate(self, old, new, judge=None):
        golden = old if isinstance(old, RecordSet) else self.run(old)[0]
        golden = RecordSet.of(loads(dumps(golden.read(id_)), id_) for id_ in golden.cells)
        records, runs = self.run(new, golden, judge, "new")
        return decide(records, golden, self.policy, RunFacts(suite="ours", runs=runs))


@pytest.fixture
def assistant(tmp_path):
    return lambda *arguments, **more: Assistant(tmp_path, *arguments, **more)
