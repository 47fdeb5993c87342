"""Outcomes made by hand, for the parts of a report that need no gate."""

from glotgate.data.languages import published_in
from glotgate.report.advice import Commands
from glotgate.verdict.outcomes import CellOutcome, Check, Loss, ModelSummary, RunOutcome, worst

NOTICE = "A smoke check that approves nothing. For real data, name a suite."
RECORD = Commands("pytest evals --model new --snapshot-update", "glotgate accept")
DARIJA = Loss(
    id="17",
    old_score=81.0,
    new_score=32.5,
    source="Wi-Fi has been down at the Rabat station since 9:30 (platform 2).",
    reference="Wi-Fi مقطوع فمحطة الرباط من 9:30 (الرصيف 2).",
    old_output="Wi-Fi مقطوع فمحطة الرباط من 9:30 (رصيف 2).",
    new_output="Wi-Fi مقطوعة في محطة الرباط منذ 9:30 (رصيف 3).",
)


def check(subject, old, new, verdict="pass", **fields):
    change = new - old
    defaults = {
        "kind": "cell",
        "metric": "chrf",
        "interval": (change - 1.5, change + 1.5),
        "p": 0.00012 if verdict == "fail" else 0.4,
        "alpha": 0.002,
        "bound": 1.0,
        "detectable": 2.75,
        "lost": 41,
        "gained": 7,
    }
    return Check(
        subject=subject, status=verdict, old=old, new=new, change=change, **defaults | fields
    )


def cell(cell_id="flores200/eng_Latn-ary_Arab", old=40.0, new=40.25, verdict="pass", **fields):
    defaults = {
        "language": cell_id[-8:],
        "n": 204,
        "total_items": 204,
        "primary": "chrf",
        "metrics": {"chrf": new},
        "settings": {"shots": 5, "chat": False, "stop": ["\n"], "max_new_tokens": None},
    }
    if old is not None:
        defaults |= {"old_metrics": {"chrf": old}, "checks": [check(cell_id, old, new, verdict)]}
    benchmark = cell_id.partition("/")[0]
    return CellOutcome(id=cell_id, benchmark=benchmark, verdict=verdict, **defaults | fields)


def failing(cell_id="flores200/eng_Latn-ary_Arab", new=31.5, **fields):
    defaults = {"losses": [DARIJA], "differences": ["dtype: float32 -> bfloat16"], "agreed": 90}
    return cell(cell_id, 40.0, new, "fail", **defaults | fields)


def run(*cells, **fields):
    defaults = {
        "verdict": worst(each.verdict for each in cells),
        "suite": "darija",
        "started": "2026-03-01T10:00:00+00:00",
        "model": ModelSummary(name="new", identity={"weights": "b"}, runtime={"path": "packed"}),
        "golden_model": ModelSummary(name="approved", identity={"weights": "a"}),
    }
    return RunOutcome(cells=list(cells), **defaults | fields)


def thousand_cells(make=failing):
    codes = published_in("flores200")[:200]
    return [make(f"benchmark{number}/{code}") for number in range(5) for code in codes]
