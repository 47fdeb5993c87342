"""Each part of the package imports only from those above it, as docs/architecture.md says."""

import ast
from pathlib import Path

import glotgate

PACKAGE = Path(glotgate.__file__).parent
# Parts on one line do not import each other.
LAYERS = """
    errors files grouping hashing importing
    manifest toml_table
    data metrics
    models
    tasks
    benchmarks
    suites
    golden
    stats
    verdict
    settings report
    pipeline
    explain
    plugin cli training lm_eval
    __init__
"""
DEPTH = {part: at for at, line in enumerate(LAYERS.splitlines()) for part in line.split()}


def imported_parts(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((prefix + alias.name).split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "glotgate" and name[1:])


def test_every_form_of_import_is_seen():
    source = "import glotgate.cli.show\nfrom glotgate import stats\n"
    source += "def late():\n    from glotgate.report.page import render\n"
    assert list(imported_parts(source)) == ["cli", "stats", "report"]


def test_each_part_imports_only_from_those_above_it():
    breaches = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for part in set(imported_parts(path.read_text(encoding="utf-8"))) - {own}:
            if DEPTH[part] >= DEPTH[own]:
                breaches.append(f"{path.relative_to(PACKAGE)} imports {part}")
    assert not breaches
