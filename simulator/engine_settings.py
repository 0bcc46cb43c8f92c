"""The parameters of the built-in engine: the `simulator.engine` section of a config."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from hcci.base.settings import Settings


class EngineSettings(Settings):
    """Parameters of the built-in `Engine`, each given by keyword.

    The geometry and the temperatures are those of Janakiraman et al. (2012). The rest is our choice.
    """

    noise: NonNegativeFloat = 1.0
    """Scales the scatter from cycle to cycle, the sensors' too. 0 gives the noise-free response."""
    drift: NonNegativeFloat = 1.0
    """Scales the slow wander of intake and coolant temperature, which does not depend on `noise`."""
    intake_temp: float = Field(default=53.0, ge=-40, le=250)
    """°C"""
    coolant_temp: float = Field(default=97.0, ge=-40, le=150)
    """°C"""
    compression_ratio: float = Field(default=11.25, ge=6, le=25)
    intake_pressure: float = Field(default=1.0, ge=0.5, le=3)
    """bar"""
    exhaust_pressure: float = Field(default=1.05, ge=0.5, le=3)
    """bar"""
    intake_duration: float = Field(default=149.0, ge=100, le=170)
    """Degrees from the intake valve's opening to its closing."""
    reactivity: PositiveFloat = 1.0
    """Scales the fuel's rate of autoignition."""
    activation_temp: float = Field(default=13_000.0, ge=1000, le=50_000)
    """The activation temperature of autoignition, in K."""
    burn_duration: float = Field(default=9.0, ge=1, le=40)
    """Degrees, for a charge of the usual strength that ignites at top dead center."""
    quench_angle: float = 24.0
    """The CA50 at which expansion quenches half of the burn."""
    quench_width: PositiveFloat = 1.6
    """Degrees over which the odds of burning fall by a factor of e."""
    recompression_reactivity: NonNegativeFloat = 1.0
    """Scales the rate at which carried-over fuel burns in recompression."""
    heat_loss: float = Field(default=0.25, ge=0, le=0.5)
    """The share of a usual burn's heat that goes into the walls."""
    residual_cooling: float = Field(default=0.29, ge=0, le=0.9)
    """The share of its excess over the walls' temperature that the trapped gas loses."""
    wall_heating: float = Field(default=0.35, ge=0, le=3)
    """K by which the walls settle above the coolant, for each joule that they take in a cycle."""
    wall_cycles: float = Field(default=50.0, ge=1, le=2000)
    """The walls' time constant, in cycles."""
    wall_wetting: float = Field(default=0.85, ge=0, le=1)
    """The share of a full misfire's fuel that dry walls take up."""
    phaser_cycles: float = Field(default=2.5, ge=1)
    """The phasers' time constant, in cycles."""
    advance_rate: PositiveFloat = 1.25
    """The phasers' top speed toward earlier angles, in degrees per cycle."""
    retard_rate: PositiveFloat = 5.0
    """The phasers' top speed toward later angles, in degrees per cycle."""
