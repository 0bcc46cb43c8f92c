"""The `survey` section of a config."""

from pydantic import Field

from hcci.identify.envelope.settings import EnvelopeSettings

MAX_VISITS = 1000


class SurveySettings(EnvelopeSettings):
    """How the stable envelope is found. Its `limits` hold in addition to those of the guards."""

    points: int | None = Field(default=None, ge=1, le=MAX_VISITS)
    """The largest number of points to visit. The survey ends earlier once nothing is left to learn."""
    cycles: int | None = Field(default=None, ge=1)
    """The cycles after which no visit begins. Without this or `points`, the actuators' number sets them."""
    settle: int = Field(default=8, ge=0)
    """Cycles between reaching a point and averaging, at least: it waits longer while a signal still moves."""
    average: int = Field(default=20, ge=8)
    """Settled cycles in an average."""
    patience: int = Field(default=200, ge=1)
    """Cycles after which a signal that still moves is extrapolated, however uncertain that is."""
    stride: float = Field(default=0.2, gt=0, le=1)
    """The longest step beyond the known points per three actuators, with each range counted as 1."""
