import os
import subprocess
import sys
from contextlib import redirect_stdout

from glotgate.cli import main


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "glotgate.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert all(
        name in done.stdout for name in ("init", "list", "fetch", "show", "compare", "score")
    )
    assert "glotgate.cli.parser" in imported
    assert not imported & {"numpy", "pydantic", "torch", "pytest", "sacrebleu", "jinja2", "regex"}


def test_reading_settings_and_logs_imports_neither_harness():
    code = "import sys, glotgate.cli.compare\n"
    code += "sys.exit(bool({'lm_eval', 'inspect_ai'} & {*sys.modules}))"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_users_mistake_is_one_line_and_exit_2(tmp_path, capsys):
    settings = tmp_path / "glotgate.toml"
    settings.write_text('[policy]\nmargin = "wide"\nfloor = "low"\n')

    assert main(["list", "--settings", str(settings)]) == 2

    printed = capsys.readouterr()
    [line] = printed.err.splitlines()
    assert line.startswith("glotgate: ")
    assert ("margin" in line, "floor" in line, printed.out) == (True, True, "")


def test_a_reader_that_has_gone_is_no_error(capsys):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, redirect_stdout(pipe):
        assert main(["list", "cells"]) == 141
    assert not capsys.readouterr().err
