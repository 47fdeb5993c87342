"""Gate broken and sound copies of SmolLM2-135M-Instruct, beside a tolerance on lm-eval's scores.

    python bench/incidents.py /tmp/incidents --data DATA
    python bench/incidents.py /tmp/incidents --rows 'never-stops' '*.gguf'

Each copy is gated by `pytest evals --model COPY --baseline ORIGINAL`, and a server's with
--endpoint as well. lm-eval runs only with --data, which holds FLORES-200 and SIB-200. It catches a
copy that it cannot run, or one of whose scores falls by more than 1% of the original's.

The folder keeps the copies, logs and results, so a run that is started again goes on where it
stopped. The exit status is 1 unless all faults are refused and named, with no false red.
"""

import argparse
import json
import re
import subprocess
import sys
from contextlib import nullcontext
from fnmatch import fnmatch
from pathlib import Path

from incident_copies import Workshop
from incident_rows import ROWS, Row
from incident_server import NAME, serving
from tabulate import tabulate

ROOT = Path(__file__).parents[1]
TOLERANCE = 0.01
HEADERS = ("Copy", "Broken", "Verdict", "Cause named", "lm-eval", "Report")


def copy_of(row: Row, shop: Workshop) -> Path:
    if row.make:
        return shop.made(row.name, lambda target: row.make(shop, target))
    return shop.original_gguf if row.is_served else shop.original


def gate(row: Row, shop: Workshop, folder: Path) -> dict:
    """The verdict, and all that was printed."""
    stored, results = folder / f"{row.name}.json", folder / row.name
    if not stored.is_file():
        copy = copy_of(row, shop)
        server = serving(copy, row.spoil, row.server_options) if row.is_served else nullcontext()
        with server as url:
            command = [sys.executable, "-m", "pytest", "evals", "--results", results]
            if url:
                command += ["--model", NAME, "--endpoint", url, "--baseline", copy]
            else:
                command += ["--model", copy, "--baseline", shop.original]
            run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        outcome = results / "results.json"
        verdict = json.loads(outcome.read_text())["verdict"] if outcome.is_file() else "error"
        if (verdict == "pass") != (run.returncode == 0):
            verdict = "error"
        folder.mkdir(parents=True, exist_ok=True)
        stored.write_text(json.dumps({"verdict": verdict, "output": run.stdout + run.stderr}))
    return json.loads(stored.read_text())


def peer_scores(row: Row, shop: Workshop, folder: Path, job: dict) -> dict[str, float] | None:
    """None if lm-eval cannot run it."""
    stored = folder / f"{row.name}.json"
    if not stored.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        copy = copy_of(row, shop)
        is_file = copy.suffix == ".gguf"
        with serving(copy, row.spoil, row.server_options) if is_file else nullcontext() as url:
            job = job | {
                "model": NAME if url else str(copy),
                "endpoint": url,
                "output": str(stored),
            }
            command = [
                sys.executable,
                Path(__file__).with_name("incident_peer.py"),
                json.dumps(job),
            ]
            with (folder / f"{row.name}.log").open("w") as log:
                # A run that was killed is not one that lm-eval refused.
                if subprocess.run(command, stdout=log, stderr=log).returncode == 1:
                    stored.write_text("null")
    return json.loads(stored.read_text())


def peer_verdict(row: Row, shop: Workshop, folder: Path, job: dict) -> str:
    """A served copy is compared with the original served alike, so that only its fault differs."""
    is_served = row.is_served or (row.name.endswith(".gguf") and bool(row.names))
    original = (
        Row("original-served", server_options=("--no-webui",)) if is_served else Row("original")
    )
    if (old := peer_scores(original, shop, folder, job)) is None:
        sys.exit(f"lm-eval cannot run the original. See {folder / original.name}.log.")
    new = peer_scores(row, shop, folder, job) if row.make or row.is_served else old
    if new is None:
        return "error"
    return "fail" if any(new[task] < old[task] * (1 - TOLERANCE) for task in new) else "pass"


def is_named(row: Row, output: str) -> bool:
    """The terminal may have wrapped the sentence."""
    text = " ".join(output.split())
    return all(re.search(pattern, text, re.IGNORECASE) for pattern in row.names)


def share(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--again", action="store_true", help="gate these rows again")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--items", type=int, default=16, help="for each of lm-eval's tasks")
    arguments = parser.parse_args()
    rows = [row for row in ROWS if any(fnmatch(row.name, each) for each in arguments.rows)]
    if not rows:
        parser.error(f"No row matches. Choose from: {', '.join(row.name for row in ROWS)}")
    folder = arguments.folder.resolve()
    shop, peer_folder = Workshop(folder / "copies"), folder / f"lm-eval-{arguments.items}"
    table = []
    for row in rows:
        if arguments.again:
            (folder / "runs" / f"{row.name}.json").unlink(missing_ok=True)
        run, peer = gate(row, shop, folder / "runs"), None
        if arguments.data:
            job = {"data": str(arguments.data.resolve()), "items": arguments.items}
            peer = peer_verdict(row, shop, peer_folder, job)
        named = run["verdict"] != "pass" and is_named(row, run["output"]) if row.names else None
        table.append((row.name, bool(row.names), run["verdict"], named, peer, row.report))
        print(*table[-1][:5], file=sys.stderr)
    print(tabulate(table, HEADERS, "github"), end="\n\n")
    broken, sound = ([each for each in table if each[1] == kind] for kind in (True, False))
    refused = [verdict in ("fail", "incomplete") for _, _, verdict, *_ in broken]
    named, red = [each[3] for each in broken], [each[2] != "pass" for each in sound]
    totals = [["glotgate", share(refused), share(named), share(red)]]
    if arguments.data:
        caught, false = ([each[4] != "pass" for each in part] for part in (broken, sound))
        totals.append([f"lm-eval, within {TOLERANCE:.0%}", share(caught), None, share(false)])
    print(tabulate(totals, ("", "Refused", "Named", "False reds"), "github"))
    return int(not all(refused) or not all(named) or any(red))


if __name__ == "__main__":
    sys.exit(main())
