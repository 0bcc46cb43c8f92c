"""The `tracking` section of a config: how the predictive controller of `hcci run --track` behaves."""

from pydantic import Field, PositiveFloat

from hcci.base.settings import Settings


class TrackingSettings(Settings):
    """How the predictive controller behaves. The defaults are relative to the model's noise."""

    horizon: int = Field(default=10, ge=2, le=200)
    """Cycles over which the outputs are predicted."""
    look_ahead: bool = False
    """Read the targets of the whole horizon, and not only that of the cycle being commanded."""
    weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """By output, a factor on its error. With 1, an error of one standard deviation of its noise costs 1."""
    move_weight: float = Field(default=0.3, gt=0)
    """The same factor for a move, by the change of the outputs that an average actuator would cause.
    More is calmer."""
    offset_gain: float = Field(default=0.05, gt=0, le=1)
    """The share of each cycle's prediction error that is taken for a lasting offset."""
    sigmas: float = Field(default=4.0, ge=0)
    """Standard deviations of its noise that a predicted output keeps from a guard's limit."""
    risk: float = Field(default=1e-4, gt=0, lt=1)
    """The highest predicted probability that a cycle crosses a limit on the side of misfire.
    It is raised to three times that of the safe point, if that is more."""
    trip_risk: float = Field(default=1e-3, gt=0, lt=1)
    """The same for the other limits of the guards, such as that on the pressure rise."""
    deadline: float = Field(default=0.25, gt=0, le=0.5)
    """The share of a cycle within which the controller must answer a live engine."""
