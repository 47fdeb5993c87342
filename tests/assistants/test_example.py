"""The manual's worked example, as far as it needs no model."""

from pathlib import Path

from glotgate.data.sources import DataFiles
from glotgate.models.chat_template import ChatTemplate
from glotgate.settings import load_project
from glotgate.tasks.running import questions_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "assistant"


def test_its_rows_are_sorted_by_language_and_its_template_prints_them():
    template = ChatTemplate.of_source((EXAMPLE / "chat_template.jinja").read_text("utf-8"), {})
    sizes = {}
    for cell in load_project(EXAMPLE / "glotgate.toml").suite().cells:
        questions = questions_of(cell, DataFiles())
        sizes.setdefault(cell.benchmark.id, []).append(len(questions))
        assert questions[0].item.source in template.render(questions[0].prompt)
    expected = {"support": 15, "destination": 10, "booking": 10, "divergence": 96}
    assert sizes == {name: [each, each] for name, each in expected.items()}
