"""`glotgate init`: a project that gates a model. Nothing that exists is overwritten."""

import argparse
import os
import shlex
from pathlib import Path
from textwrap import indent
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from glotgate.cli.origin import installed_from
from glotgate.cli.own_text import own_text_table
from glotgate.cli.quick_suite import QUICK, quick_suite
from glotgate.cli.release_suite import (
    WHAT_FLORES_ADDS,
    NewSuite,
    needs_account,
    needs_data,
    preflight_left_out,
    release_suite,
)
from glotgate.errors import GlotgateError, some
from glotgate.files import bundled
from glotgate.report import formats
from glotgate.settings import load_project
from glotgate.suites.catalog import BENCHMARKS
from glotgate.suites.sizes import published_items
from glotgate.suites.suite import Suite

WORKFLOW = ".github/workflows/glotgate.yml"
REQUIREMENTS = "requirements-evals.txt"
# Each is written from the template of its name.
FILES = (
    "conftest.py",
    "pytest.ini",
    "glotgate.toml",
    "tox.ini",
    REQUIREMENTS,
    ".gitignore",
    WORKFLOW,
)
# A new pytest.ini or tox.ini would silence the settings in these files, if they hold this text.
OTHER_HOMES = {
    "pytest.ini": {
        "pytest.toml": "",
        ".pytest.toml": "",
        ".pytest.ini": "",
        "pyproject.toml": "[tool.pytest",
        "tox.ini": "[pytest]",
        "setup.cfg": "[tool:pytest]",
    },
    "tox.ini": {"tox.toml": "", "pyproject.toml": "[tool.tox", "setup.cfg": "[tox:tox]"},
}


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    if folder.exists() and not folder.is_dir():
        raise GlotgateError(f"{folder} is a file. Give init a folder.")
    settings = folder / "glotgate.toml"
    project = load_project(settings if settings.is_file() else None)
    own_text = arguments.text and own_text_table(arguments.text, arguments.lang, folder)
    release = release_suite(project, arguments.suite, arguments.lang, own_text)
    # A suite of that name which the project has already is the user's own.
    quick = None if QUICK in project.suite_names else quick_suite(release.suite)
    chosen = bool(arguments.suite or arguments.lang)
    source = installed_from()
    texts = _render(
        release=release,
        quick=quick,
        chosen=chosen,
        source=source,
        needs=_needs(release),
        is_confidential=not all(map(release.suite.store_outputs, release.suite.cells)),
    )
    had_settings = settings.exists()

    lines = [_copy_evals(folder, release.suite)]
    lines += [_write(folder, name, text, release, quick) for name, text in texts.items()]
    lines += ["", f"Releases are gated on the suite {_sized(release.suite)}."]
    if quick and not had_settings:
        lines.append(f"For pull requests, there is {_sized(quick.suite)}.")
    lines += preflight_left_out(project, release.suite)
    print(*lines, *_next_steps(folder, release, chosen, source), sep="\n")
    return 0


def _needs(release: NewSuite) -> list[str]:
    """The options that this suite cannot run without."""
    needs = {
        "judge": any(cell.benchmark.needs_judge for cell in release.suite.cells),
        "data": needs_data(release.suite),
    }
    return [option for option, needed in needs.items() if needed]


def _render(**values: Any) -> dict[str, str]:
    environment = Environment(
        loader=PackageLoader("glotgate.cli"),
        # A workflow has braces of its own.
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates = {name: f"{Path(name).name.lstrip('.')}.jinja" for name in FILES}
    return {name: environment.get_template(templates[name]).render(values) for name in FILES}


def _copy_evals(folder: Path, suite: Suite) -> str:
    """test_own_benchmarks.py runs whatever has no module of its own, so no cell is ever lost."""
    used = {cell.benchmark.id for cell in suite.cells if cell.benchmark in BENCHMARKS.values()}
    modules = [bundled("evals") / f"test_{name}.py" for name in sorted({*used, "own_benchmarks"})]
    kept = [
        each.name
        for each in modules
        if not _create(folder / "evals" / each.name, each.read_bytes())
    ]
    if len(kept) == len(modules):
        return "kept   evals/"
    return "wrote  evals/" + (f", but for your own {some(kept)}" if kept else "")


def _write(folder: Path, name: str, text: str, release: NewSuite, quick: NewSuite | None) -> str:
    homes = OTHER_HOMES.get(name, {}).items()
    others = [home for home, sign in homes if _holds(folder / home, sign)]
    home = name if (folder / name).exists() else next(iter(others), name)
    if home == name and _create(folder / name, text.encode()):
        return f"wrote  {name}"
    # What shows that a file is set up already, and what to add otherwise.
    gate = f"--suite {release.suite.name} --release"
    tables = [
        each.table for each in (release, quick) if each and not _holds(folder / home, each.table)
    ]
    sign, addition = {
        "conftest.py": ("glotgate.plugin", text),
        "pytest.ini": ("glotgate.plugin", "addopts = -p glotgate.plugin"),
        "glotgate.toml": (release.table, "\n\n".join(tables)),
        "tox.ini": ("pytest evals", text),
        REQUIREMENTS: ("glotgate", text),
        ".gitignore": (".glotgate", ".glotgate/"),
        WORKFLOW: (gate, f"pytest evals -n 8 {gate} --model PATH"),
    }[name]
    is_ours = name == WORKFLOW and _holds(folder / home, f"inputs.suite || '{release.suite.name}'")
    if is_ours or _holds(folder / home, sign):
        return f"kept   {home}"
    how = "replacing tables of these names" if name == "glotgate.toml" else "in its own syntax"
    return f"kept   {home}. Add to it, {how}:\n\n{indent(addition.strip(), '    ')}\n"


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and text in path.read_text(encoding="utf-8", errors="replace")


def _create(path: Path, content: bytes) -> bool:
    if os.path.lexists(path):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
    return True


def _sized(suite: Suite) -> str:
    sizes = [(published_items(cell), cell.benchmark.writes_text) for cell in suite.cells]
    items = sum(size for size, _ in sizes if size)
    written = sum(size for size, writes in sizes if size and writes)
    parts = [formats.count(len(sizes), "cell")]
    if items:
        parts.append(f"about {_round(items)} items, of which {_round(written)} need generated text")
        if unknown := sum(size is None for size, _ in sizes):
            parts.append(f"not counting {formats.count(unknown, 'cell')} of unknown size")
    return f"{suite.name} ({', '.join(parts)})"


def _round(items: int) -> str:
    return f"{round(items, -2) if items > 1000 else items:,}"


def _next_steps(folder: Path, release: NewSuite, chosen: bool, source: str | None) -> list[str]:
    name = release.suite.name
    options = "".join(f" --{option} {option.upper()}" for option in _needs(release))
    gate = f"pytest evals -n 8 --suite {name}{options} --model"
    variables = ", ".join(f"GLOTGATE_{option.upper()}" for option in ["model", *_needs(release)])
    lines = [f"`glotgate list cells --suite {name}` shows the items of each cell."]
    if gated := sorted({c.benchmark.id for c in release.suite.cells if needs_account(c.benchmark)}):
        lines.append(f"For {some(gated)}, accept the terms on the Hub and set HF_TOKEN.")
    elif release.offers_flores:
        lines.append(f"The suite needs no account.\n{WHAT_FLORES_ADDS} See glotgate.toml.")
    if not chosen:
        lines.append("For your own languages, run init with --lang, or edit glotgate.toml.")
    lines += [
        "",
        f"  cd {shlex.quote(str(folder))}",
        "  pytest evals    # a smoke check on sample data, which approves nothing",
        f"  {gate} APPROVED --snapshot-update    # then commit golden/{name}",
        f"  {gate} CANDIDATE --release",
        "",
        f"Call {WORKFLOW} from the workflow that publishes the model.",
        f"For it, set in your repository's variables: {variables}.",
    ]
    if source is None or "file://" in source:
        lines.append(f"CI cannot reach this copy of glotgate: put its git URL in {REQUIREMENTS}.")
    return lines
