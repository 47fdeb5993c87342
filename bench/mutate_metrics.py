"""Break the metric code in one small way at a time, and count how often the tests notice.

    python bench/mutate_metrics.py [MODULE ...]

It works on a temporary copy. Each mutant of `metrics/NAME.py` faces that module's test files
alone, in a forked process, until the first failure. Exits 1 if fewer than 90% are caught.
"""

import argparse
import ast
import copy
import gc
import importlib
import os
import resource
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from hypothesis import Phase, settings

PROJECT = Path(__file__).resolve().parents[1]
METRICS = Path("src/glotgate/metrics")
# Where a module's tests are not, or not all, in the file of its name.
TESTED_BY = {
    "defects": ["golden/test_defects.py"],
    "foreign": ["metrics/test_reducing.py"],
    "overlap": ["metrics/test_overlap.py", "metrics/test_appearance.py"],
    "refusals": ["assistants/test_prompts.py"],
    "registry": ["metrics/test_registry.py", "metrics/test_reducing.py"],
    "rules": ["assistants/test_rules.py"],
    "signatures": ["metrics/test_registry.py"],
    "stray_text": ["golden/test_defects.py"],
}
# These hold no logic, or are tested through the benchmarks that use them.
LEFT_OUT = {"__init__", "announcing", "base", "symptom_names", "user"}
# Imported once, and not by each mutant.
LIBRARIES = ("rapidfuzz", "regex", "rouge_score.rouge_scorer", "sacrebleu", "sklearn.metrics")
TARGET = 0.9
CPU_SECONDS_PER_MUTANT = 30

OPERATORS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
    ast.Div: [ast.Mult],
    ast.FloorDiv: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
}
FUNCTIONS = {"min": "max", "max": "min", "any": "all", "all": "any", "sum": "max"}
CLEANING_METHODS = {"lower", "casefold", "translate", "replace", "copy_negate"}


def changed(node: ast.AST, **fields: object) -> ast.AST:
    mutant = copy.copy(node)
    vars(mutant).update(fields)
    return mutant


def mutations(node: ast.AST) -> Iterator[ast.AST]:  # noqa: C901 (a case for each kind of fault)
    """Faulty stand-ins for one node. Strings are left alone: nearly any change to one is caught."""
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op):
            yield from (changed(node, op=other()) for other in OPERATORS.get(type(op), ()))
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                for other in OPERATORS[type(op)]:
                    yield changed(node, ops=[*ops[:at], other(), *ops[at + 1 :]])
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.If() | ast.IfExp() if ast.unparse(node.test) != "TYPE_CHECKING":
            yield from (changed(node, test=ast.Constant(value)) for value in (True, False))
        case ast.Call(func=ast.Name(id=name)) if name in FUNCTIONS:
            yield changed(node, func=ast.Name(FUNCTIONS[name], ast.Load()))
        case ast.Call(func=ast.Attribute(value=text, attr=name)) if name in CLEANING_METHODS:
            yield text
        case ast.Call(func=ast.Attribute(attr="sub" | "normalize"), args=[_, text]):
            yield text


class Replace(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self.old, self.new = old, new

    def visit(self, node: ast.AST) -> ast.AST:
        return self.new if node is self.old else self.generic_visit(node)


def mutants(source: str) -> Iterator[tuple[str, str]]:
    """What was changed, and the changed source."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        for mutation in mutations(node):
            old, new = (ast.unparse(each).splitlines()[0] for each in (node, mutation))
            tree_copy, node_copy = copy.deepcopy((tree, node))
            mutant = Replace(node_copy, mutation).visit(tree_copy)
            yield f"{node.lineno}:{node.col_offset + 1}: {old}  ->  {new}", ast.unparse(mutant)


def tests_of(module: str) -> list[str]:
    return [f"tests/{name}" for name in TESTED_BY.get(module, [f"metrics/test_{module}.py"])]


def tests_pass(module: str) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.signal(signal.SIGXCPU, lambda *_: os._exit(1))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_PER_MUTANT, -1))
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        options = ["-x", "--tb=no", "--assert=plain", "--basetemp=tmp", "-p", "no:cacheprovider"]
        os._exit(pytest.main([*tests_of(module), *options]))
    finally:
        os._exit(1)


def enter_copy(folder: Path) -> None:
    for part in ("src", "tests", "bench"):
        shutil.copytree(PROJECT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    os.chdir(folder)
    sys.path[:0] = [str(folder / "src"), str(folder)]
    # A cached module is known by its size and second, which two mutants can share.
    sys.dont_write_bytecode = True
    os.environ.update(
        PYTHONPATH=str(folder / "src"),
        PYTHONDONTWRITEBYTECODE="1",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    # The suite's own examples, but with no time spent on shrinking a failure.
    importlib.import_module("tests.conftest")
    settings.register_profile("mutants", settings(), phases=[Phase.explicit, Phase.generate])
    settings.load_profile("mutants")
    for library in LIBRARIES:
        importlib.import_module(library)
    if "glotgate.metrics" in sys.modules:
        sys.exit("The metrics are imported before they are mutated, so no mutant would run.")
    gc.freeze()


def try_module(module: str) -> list[bool]:
    """Whether each mutant was caught. Prints those that were not."""
    path = METRICS / f"{module}.py"
    source = path.read_text(encoding="utf-8")
    if not tests_pass(module):
        sys.exit(f"{' or '.join(tests_of(module))} fails with no mutation. Mend that first.")
    caught = []
    for change, mutant in mutants(source):
        path.write_text(mutant, encoding="utf-8")
        caught.append(not tests_pass(module))
        if not caught[-1]:
            print(f"  survived {path.name}:{change}", flush=True)
    path.write_text(source, encoding="utf-8")
    print(f"{module}: {sum(caught)} of {len(caught)} caught", flush=True)
    return caught


def main() -> int:
    modules = sorted({path.stem for path in (PROJECT / METRICS).glob("*.py")} - LEFT_OUT)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=", ".join(modules))
    chosen = parser.parse_args().modules or modules
    if unknown := set(chosen) - set(modules):
        parser.error(f"no such module: {', '.join(sorted(unknown))}")
    os.nice(10)
    with tempfile.TemporaryDirectory() as folder:
        enter_copy(Path(folder))
        caught = [result for module in chosen for result in try_module(module)]
        os.chdir(PROJECT)
    share = sum(caught) / len(caught)
    print(f"{sum(caught)} of {len(caught)} mutants caught: {share:.1%}")
    return int(share < TARGET)


if __name__ == "__main__":
    sys.exit(main())
