"""Finding the keys of a stored run's sealed records, by reading the cells' data again."""

from collections.abc import Mapping
from dataclasses import replace

from glotgate.errors import GlotgateError
from glotgate.golden.record import WITHHELD, Header
from glotgate.golden.record_set import RecordSet
from glotgate.golden.sealing import key_of
from glotgate.pipeline.data_check import files_for
from glotgate.suites.suite import Suite
from glotgate.tasks.base import Benchmark, Cell
from glotgate.tasks.fitted import NOT_ASKED, not_asked
from glotgate.tasks.running import items_of


def with_keys(records: RecordSet, suite: Suite, benchmarks: Mapping[str, Benchmark]) -> RecordSet:
    """A record whose data is not at hand stays sealed, and its comparison says so."""

    def key(header: Header) -> bytes | None:
        if header.benchmark not in benchmarks:
            return None
        try:
            cell = _as_it_ran(header, suite, benchmarks[header.benchmark])
            return key_of(items_of(cell, files_for(suite, records)))
        except GlotgateError:
            return None

    return replace(records, key_of=key)


def _as_it_ran(header: Header, suite: Suite, benchmark: Benchmark) -> Cell:
    cell = next((each for each in suite.cells if each.id == header.id), None)
    cell = cell or Cell(benchmark, benchmark.variant(header.variant), benchmark.defaults)
    ran = header.settings
    if why := ran["options"].get(NOT_ASKED):
        return not_asked(cell, why)
    shown = {name: value for name, value in ran["options"].items() if value != WITHHELD}
    options = {**cell.settings.options, **shown}
    settings = replace(cell.settings, chat=ran["chat"], limit=ran["limit"], options=options)
    return replace(cell, settings=settings)
