"""What a comparison of two scores found, before any rule is applied to it."""

from dataclasses import dataclass

# An effect smaller than this is rounding error.
NEGLIGIBLE = 1e-10


@dataclass(frozen=True, kw_only=True)
class Figures:
    """Scores are on the metric's own scale, and `change` is new minus old."""

    new: float
    old: float | None = None
    change: float | None = None
    higher_is_better: bool = True
    # Of the change, at 95%.
    interval: tuple[float, float] | None = None
    p: float | None = None
    # This test's share of the run's false alarms.
    alpha: float | None = None
    # The margin, floor or hard limit.
    bound: float | None = None
    # The smallest drop that would have failed; None where none could.
    detectable: float | None = None
    lost: int | None = None
    gained: int | None = None
    # The approved model's own nats a token, or bits per byte, where the margin is a share of them.
    base: float | None = None

    @property
    def drop(self) -> float:
        """How much worse it got, whichever way the metric runs."""
        return (self.change or 0.0) * (-1 if self.higher_is_better else 1)

    @property
    def is_proved_worse(self) -> bool:
        """By more than the margin, and by more than chance."""
        significant = self.p is not None and self.p <= (self.alpha or 0.0)
        return significant and self.drop > (self.bound or 0.0) + NEGLIGIBLE

    @property
    def is_proved_within_margin(self) -> bool:
        if self.interval is None:
            return False
        lowest, highest = self.interval
        return (-lowest if self.higher_is_better else highest) <= (self.bound or 0.0) + NEGLIGIBLE
