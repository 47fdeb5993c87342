"""The built-in benchmarks: those that a module in `benchmarks/` lists as its `BENCHMARKS`."""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules

from glotgate import benchmarks
from glotgate.tasks.base import Benchmark

BENCHMARKS: Mapping[str, Benchmark] = {
    benchmark.id: benchmark
    for module in iter_modules(benchmarks.__path__, f"{benchmarks.__name__}.")
    for benchmark in getattr(import_module(module.name), "BENCHMARKS", ())
}
