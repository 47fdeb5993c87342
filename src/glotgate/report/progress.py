"""Live progress within cells that take long, and the time that the run has left."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from glotgate.models.engine import EngineProcess
from glotgate.models.engine.messages import Progress
from glotgate.report.formats import duration, printable
from glotgate.tasks.base import Cell

SECONDS_BETWEEN_LINES = 15.0
# How many scored items a generated one is taken to cost. A rough guess: it depends on the model.
GENERATION_COST = 10
# The pace is that of the last few minutes, so a start that came from the cache is soon forgotten.
LINES_REMEMBERED = 40


class TimeLeft:
    def __init__(
        self, cells: Sequence[Cell], items: Mapping[str, int], has_ended: Callable[[str], bool]
    ) -> None:
        """`items` and `has_ended` go by cell id."""
        self._work = {cell.id: items.get(cell.id, 0) * _cost(cell) for cell in cells}
        self._has_ended = has_ended
        self._share_done = dict.fromkeys(self._work, 0.0)
        self._history: deque[tuple[float, float]] = deque(maxlen=LINES_REMEMBERED)

    def describe(self, now: float, asks: Sequence[Progress]) -> str:
        """Note how far the run is. An estimate takes two such looks, with progress between."""
        shares = self._share_done
        for ask in asks:
            # A cell may ask twice, as for BERTScore, and never goes backwards.
            if ask.label in shares and ask.total:
                shares[ask.label] = max(shares[ask.label], ask.done / ask.total)
        ended = list(filter(self._has_ended, shares))
        shares.update(dict.fromkeys(ended, 1.0))
        left = sum(work * (1 - shares[cell]) for cell, work in self._work.items())
        self._history.append((now, left))
        then, left_then = self._history[0]
        cells = f"{len(ended)}/{len(shares)} cells"
        if not 0 < left < left_then:
            return cells
        return f"{cells}, roughly {duration(left * (now - then) / (left_then - left))} left"


def generates(cell: Cell) -> bool:
    return cell.benchmark.writes_text or cell.settings.answers == "generated"


def _cost(cell: Cell) -> int:
    return GENERATION_COST * (1 + cell.benchmark.needs_judge) if generates(cell) else 1


class ProgressPrinter(threading.Thread):
    """Whole lines at intervals, which read alike in a terminal and in a CI log."""

    def __init__(
        self, engine: EngineProcess, time_left: TimeLeft, descriptor: int, model: str
    ) -> None:
        super().__init__(daemon=True)
        self._engine, self._time_left = engine, time_left
        self._model = printable(model)
        self._done = threading.Event()
        # pytest redirects the standard output while a test runs; this copy stays on the terminal.
        self._terminal = os.fdopen(
            os.dup(descriptor), "w", encoding=sys.stdout.encoding, errors="replace"
        )

    def run(self) -> None:
        started = time.monotonic()
        ending = ""
        with self._terminal:
            while not self._done.wait(SECONDS_BETWEEN_LINES):
                if asks := self._engine.status().progress:
                    minutes, seconds = divmod(round(time.monotonic() - started), 60)
                    running = [ask for ask in asks if ask.done] or asks[:1]
                    cells = ", ".join(f"{ask.label} {ask.done}/{ask.total}" for ask in running)
                    overall = self._time_left.describe(time.monotonic(), asks)
                    clock = f"[{minutes}:{seconds:02}, {overall}]"
                    self._terminal.write(f"\n{clock} {self._model}: {cells} ")
                    self._terminal.flush()
                    ending = "\n"
            self._terminal.write(ending)

    def stop(self) -> None:
        self._done.set()
        self.join()
