"""The parameters of the built-in engine: the `simulator.engine` section of a config."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from hcci.identify.settings import Settings


class EngineSettings(Settings):
    """The geometry and the temperatures are those of Janakiraman et al. (2012). The rest is our choice."""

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
    intake_duration: float = Field(default=95.0, ge=60, le=140)
    """Degrees from the intake valve's opening to where it in effect seals."""
    reactivity: PositiveFloat = 1.0
    """Scales the fuel's rate of autoignition."""
    activation_temp: PositiveFloat = 9000.0
    """Of autoignition, in K."""
    burn_duration: PositiveFloat = 11.0
    """Degrees, for a charge of the usual strength that ignites at top dead center."""
    quench_angle: float = 25.0
    """The CA50 at which expansion quenches half of the burn."""
    quench_width: PositiveFloat = 3.0
    """Degrees over which the odds of burning fall by a factor of e."""
    recompression_reactivity: NonNegativeFloat = 1.0
    """Scales the rate at which carried-over fuel burns in recompression."""
    heat_loss: float = Field(default=0.22, ge=0, le=0.5)
    """The share of a usual burn's heat that goes into the walls."""
    residual_cooling: float = Field(default=0.35, ge=0, le=0.9)
    """The share of its excess over the wall's temperature that the trapped gas loses."""
    wall_cycles: float = Field(default=60.0, ge=1)
    """The walls' time constant."""
    phaser_cycles: float = Field(default=4.0, ge=1)
    """The phasers' time constant."""
    phaser_rate: PositiveFloat = 2.0
    """Their top speed, in degrees per cycle."""
