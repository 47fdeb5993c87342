"""A user's first minutes: install, `glotgate init`, `pytest evals`, all outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def init_after_installing(requirement, folder):
    """In a new environment, which borrows only this one's dependencies. Returns its Python."""
    venv.create(folder / "env")
    python = folder / "env/bin/python"
    [packages] = folder.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    flags = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(python, "-m", "pip", "install", *flags, requirement, cwd=folder)
    assert str(packages) in run(python, "-c", "import glotgate; print(glotgate)", cwd=folder)

    run(folder / "env/bin/glotgate", "init", "project", cwd=folder)
    return python


def test_from_a_wheel_the_whole_sample_passes(tmp_path):
    build = ["wheel", "--no-deps", "--no-build-isolation", CHECKOUT]
    run(sys.executable, "-m", "pip", *build, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")

    python, project = init_after_installing(wheel, tmp_path), tmp_path / "project"

    printed = run(python, "-m", "pytest", "evals", "--junitxml=j.xml", cwd=project)

    assert "approves nothing" in printed
    for name in ("results.json", "summary.md", "report.html", "../../j.xml"):
        assert "approves nothing" in (project / ".glotgate/results" / name).read_text()
    results = json.loads((project / ".glotgate/results/results.json").read_bytes())
    assert (results["verdict"], results["partial"]) == ("pass", False)
    # The sample is too small for the gate to see much, so this is what would show a changed engine.
    answered = [cell for cell in results["cells"] if cell["agreed"] is not None]
    assert sum(cell["agreed"] for cell in answered) > 0.98 * sum(cell["n"] for cell in answered)


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is not a git checkout")
def test_from_a_git_url_the_sample_comes_too_and_ci_is_pinned_to_the_commit(tmp_path):
    init_after_installing(f"git+{CHECKOUT.as_uri()}", tmp_path)

    [installed] = tmp_path.glob("env/lib/*/site-packages/glotgate/bundled")
    listed = run(
        "git",
        "ls-tree",
        "-r",
        "--name-only",
        "HEAD",
        "evals",
        "fixtures",
        "golden/sample",
        cwd=CHECKOUT,
    )
    assert [name for name in listed.splitlines() if not (installed / name).is_file()] == []
    commit = run("git", "rev-parse", "HEAD", cwd=CHECKOUT).strip()
    assert commit in (tmp_path / "project/requirements-evals.txt").read_text()
    [metadata] = tmp_path.glob("env/lib/*/site-packages/glotgate-*.dist-info")
    assert f"+g{commit[:7]}" in metadata.name
