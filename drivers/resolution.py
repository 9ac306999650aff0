"""Infers from an instrument's replies how finely it reports a number."""

from decimal import Decimal


class Resolution:
    """The step of the last digit, whether the format has fixed decimals or significant digits.

    Many formats drop trailing zeros, so one short reply proves nothing against a longer one.
    """

    def __init__(self) -> None:
        self._finest: int | None = None  # the lowest power of ten in any reply
        self._digits = 0  # the most significant digits in any reply
        self._latest = Decimal(0)

    def observe(self, reply: str) -> None:
        self._latest = Decimal(reply)
        _, digits, last = self._latest.as_tuple()
        self._finest = int(last) if self._finest is None else min(self._finest, int(last))
        if self._latest:
            self._digits = max(self._digits, len(digits))

    @property
    def step(self) -> float:
        """At the latest value; 0.0 before the first."""
        if self._finest is None:
            return 0.0
        power = self._finest
        if self._latest:
            power = max(power, self._latest.adjusted() - self._digits + 1)
        return float(f"1e{power}")
