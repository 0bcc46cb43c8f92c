"""The `survey` section of a config."""

from pydantic import Field

from hcci.identify.envelope.settings import EnvelopeSettings


class SurveySettings(EnvelopeSettings):
    """How the stable envelope is found. Its `limits` hold in addition to those of the guards."""

    points: int = Field(default=150, ge=1, le=1000)
    """The largest number of points to visit. The survey ends earlier once nothing is left to learn."""
    settle: int = Field(default=8, ge=0)
    """Cycles between reaching a point and averaging, at least: it waits longer while a signal still moves."""
    average: int = Field(default=20, ge=8)
    """Settled cycles in an average."""
    patience: int = Field(default=200, ge=1)
    """Cycles after which a point that has not settled is left."""
    stride: float = Field(default=0.2, gt=0, le=1)
    """The longest step beyond the known points, with each actuator's range counted as 1."""
