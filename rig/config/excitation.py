"""The `excitation` section of a config."""

from typing import Literal

from pydantic import Field

from hcci.base.settings import Settings


class ExcitationSettings(Settings):
    """How steps are chosen after the survey. docs/excitation.md describes the methods."""

    strategy: Literal["screened", "paper"] = "screened"
    """`screened` predicts each step before it is made. `paper` plays the A-PRBS in its order."""
    min_hold: int = Field(default=25, ge=1, le=10_000)
    """Cycles in one tick of the maximal-length sequence, and so the shortest hold."""
    bits: int = Field(default=7, ge=2, le=16)
    """The length of its shift register, and so the longest hold in ticks."""
    risk: float = Field(default=0.003, gt=0, le=0.5)
    """The predicted chance of crossing a guard's limit up to which a step counts as safe."""
    most_risk: float = Field(default=0.01, gt=0, le=0.5)
    """The upper limit to which `risk` is raised while coverage stalls or the steps are short."""
    reference_every: int = Field(default=2500, ge=0)
    """Cycles between the screened strategy's returns to the safe point; 0 for none."""
    reference_hold: int = Field(default=75, ge=20, le=10_000)
    """Cycles for which each of those returns is held."""
    until_converged: bool = False
    """Stop once `enough_coverage` and `enough_gain` are both met."""
    enough_coverage: float = Field(default=0.25, ge=0, le=1)
    """The least coverage of data that is enough, so that a run of timid steps does not end."""
    enough_gain: float = Field(default=0.01, gt=0, lt=1)
    """The data is enough once doubling it would lower the model's error by less than this share."""
    sequence_hold: int = Field(default=200, ge=1)
    """Cycles for each row of a `--sequence` table that has no `hold` column."""
