"""How often a real engine would have crossed its limits under the commands that a model of it was given."""

import logging
from collections.abc import Mapping

import numpy as np

from hcci.identify.risk.model import RiskModel

log = logging.getLogger(__name__)

BATCH_CYCLES = 100
"""Cycles that are judged together, which costs little more than one."""
HIGH_RISK = 0.05
"""The probability of a crossing from which a cycle is named."""
MIN_EXPECTED = 0.5
"""Expected crossings from which a limit is named, even if no single cycle is risky."""


class RehearsedRisk:
    """Adds up the risk model's probabilities along a rehearsal's commands."""

    def __init__(self, model: RiskModel) -> None:
        self.names = model.names
        self._model = model
        self._waiting: list[Mapping[str, float]] = []
        self._cycles = 0
        self._expected = np.zeros(len(model.limits))
        self._highest = np.zeros(len(model.limits))
        self._first_risky: int | None = None

    def add(self, values: Mapping[str, float]) -> None:
        """Take in one cycle's command and conditions."""
        if not (self._cycles or self._waiting):
            self._model.follow(values)  # the engine has settled at its first command
        self._waiting.append(values)
        if len(self._waiting) == BATCH_CYCLES:
            self._judge()

    def warning(self) -> str:
        """What a user should know at the end of the rehearsal, if anything."""
        self._judge()
        parts = [
            f"{limit.guard} in {expected:,.1f} cycles"
            for limit, expected, highest in zip(
                self._model.limits, self._expected, self._highest, strict=True
            )
            if expected >= MIN_EXPECTED or highest >= HIGH_RISK
        ]
        if not parts:
            return ""
        first = "" if self._first_risky is None else f" The first risky cycle is {self._first_risky:,}."
        named = ", ".join(parts)
        return f"A real engine may misfire or trip a guard. The risk model expects {named}.{first}"

    def _judge(self) -> None:
        if not self._waiting:
            return
        levels = np.array([[values[name] for name in self.names] for values in self._waiting])
        probabilities = np.exp(np.minimum(self._model.log_exceedance(levels[None])[0], 0))
        self._expected += probabilities.sum(axis=0)
        self._highest = np.maximum(self._highest, probabilities.max(axis=0))
        risky = np.flatnonzero(probabilities.max(axis=1) >= HIGH_RISK)
        if len(risky) and self._first_risky is None:
            self._first_risky = self._cycles + int(risky[0])
            log.warning("In cycle %d a real engine would risk a misfire or a trip.", self._first_risky)
        for values in self._waiting:
            self._model.follow(values)
        self._cycles += len(self._waiting)
        self._waiting.clear()
