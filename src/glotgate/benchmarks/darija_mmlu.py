"""DarijaMMLU (Shang et al., 2024; arXiv 2409.17912): exam questions in 44 subjects.

Source: `MBZUAI-Paris/DarijaMMLU`, `<subject>/test-00000-of-00001.parquet`, 22,027 rows; shots are
the first rows of the subject's `dev`. MIT.
Prompt: lm-evaluation-harness's `darijammlu`, with one letter scored for each choice.
Metric: accuracy over all questions, and reported by subject.

Departures: a shot that shares the item's question or passage is passed over, and when a subject
runs out of examples, those of other subjects follow.
"""

from functools import partial

from glotgate.benchmarks.darija import CREDIT, DARIJA, read_split
from glotgate.data.missing import read_each
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow
from glotgate.errors import unknown
from glotgate.tasks.base import Cell, Item, Settings, SplitBenchmark
from glotgate.tasks.choice import LETTERS, ChoiceBenchmark, position_in
from glotgate.tasks.item_ids import text_id

# fmt: off
SUBJECTS = (
    # Translated from MMLU.
    "global_facts", "high_school_european_history", "high_school_geography",
    "high_school_government_and_politics", "high_school_psychology", "high_school_statistics",
    "high_school_world_history", "human_aging", "international_law", "jurisprudence",
    "logical_fallacies", "management", "marketing", "moral_disputes", "moral_scenarios",
    "nutrition", "philosophy", "professional_law", "professional_psychology", "public_relations",
    "security_studies", "sociology", "world_religions",
    # Translated from ArabicMMLU.
    "accounting", "arabic_language", "arabic_language_(general)", "arabic_language_(grammar)",
    "biology", "civics", "computer_science", "driving_test", "economics", "general_knowledge",
    "geography", "history", "islamic_studies", "law", "management_ar", "math", "natural_science",
    "philosophy_ar", "physics", "political_science", "social_science",
)
# fmt: on
PROMPT = "هادا سؤال متعدد الخيارات (مع الجواب ديالو) على {}\n\n{}\n{}\nالجواب:"
FIELDS = ("question", "choices", "answer", "subject_darija")


class DarijaMmlu(SplitBenchmark, ChoiceBenchmark):
    id = "darija_mmlu"
    dataset = Dataset("darija_mmlu", "MBZUAI-Paris/DarijaMMLU", "MIT", CREDIT)
    # `subjects` may instead name some, with commas.
    defaults = Settings(options={"subjects": "all"})
    languages = (DARIJA,)

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        def read(subject: str) -> list[Item]:
            rows = read_split(files, self.dataset, f"{subject}/{split}", *FIELDS)
            return files.odd_rows.skipping(rows, partial(_item, subject, split))

        subjects = _subjects(str(cell.settings.options["subjects"]))
        return [item for items in read_each(read, subjects) for item in items]


def _subjects(option: str) -> list[str]:
    named = SUBJECTS if option == "all" else [name.strip() for name in option.split(",")]
    for name in named:
        if name not in SUBJECTS:
            raise unknown("DarijaMMLU subject", name, SUBJECTS)
    return [subject for subject in SUBJECTS if subject in named]


def _item(subject: str, split: str, row: DataRow) -> Item:
    name = f"{subject}-{split}-{row.line}"
    choices = row.texts("choices")
    context, question = row.optional_text("context"), row.optional_text("question")
    if context:
        question = f"{context}\n\n{question}"
    options = "\n".join(f"{LETTERS[at]}. {choice}" for at, choice in enumerate(choices))
    return Item(
        id=name,
        cluster=text_id(context) if context.strip() else name,
        prompt=PROMPT.format(row.text("subject_darija"), question, options),
        references=(LETTERS[position_in(row, "answer", len(choices))],),
        # With its options, since stems such as "Which is true?" recur in different questions.
        source=f"{question}\n{options}",
        choices=LETTERS[: len(choices)],
        group=subject,
    )


BENCHMARKS = (DarijaMmlu(),)
