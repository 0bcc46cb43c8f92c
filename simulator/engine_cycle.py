"""The thermodynamics of one cycle of an HCCI engine with negative valve overlap, compiled.

Units are SI, but for angles in degrees. Each function takes the engine as one record, which holds both its
settings and its `STATE`. Coefficients with no source were tuned to the behavior that docs/simulator.md lists.
"""

from math import cos, exp, pi, radians, sin, sqrt
from typing import Any

from hcci.base.arrays import Floats
from hcci.base.jit import kernel

STATE = {
    "exhaust_temp": 1000.0,  # K, in the cylinder after blowdown
    "unburned": 0.0,  # mass share of fuel in the exhaust
    "spare_air": 0.2,  # mass share of unused air in the exhaust
    "wall_temp": 450.0,  # K
    "wetness": 0.0,  # of the walls: 0 is dry, and at 1 they take up no more fuel
    "ivo": 0.0,
    "evc": 0.0,
    "speed": 0.0,  # rpm
}

SWEPT_VOLUME = pi / 4 * 0.086**3  # m³, from 86 mm of bore and stroke
ROD_RATIO = 3.4  # connecting rod over crank radius
GAS_CONSTANT = 287.0  # J/(kg K)
HEATING_VALUE = 43e6  # J/kg
LATENT_HEAT = 0.35e6  # J/kg
STOICHIOMETRIC_AFR = 14.6  # air over fuel, by mass
CP_AIR, CP_EXHAUST, CV_BURNING = 1020.0, 1130.0, 980.0  # J/(kg K)
POLYTROPIC_EXPONENT = 1.31  # of burned gas
NOMINAL_FUEL_FRACTION = 0.026  # fuel over charge, by mass
LAST_IGNITION_ANGLE = 40.0  # degrees after top dead center, where the charge has cooled too far
NOMINAL_SPEED = 2500.0  # rpm, at which the settings hold


@kernel
def volume(angle: float, compression_ratio: float) -> float:
    """The cylinder's volume at a crank angle, by the slider-crank relation."""
    theta = radians(angle)
    piston_travel = 1 - cos(theta) + ROD_RATIO - sqrt(ROD_RATIO**2 - sin(theta) ** 2)
    return SWEPT_VOLUME * (1 / (compression_ratio - 1) + piston_travel / 2)


@kernel
def time_scale(engine: Any) -> float:
    """How much longer a cycle, or a degree of crank angle, takes than at the nominal speed."""
    return float(NOMINAL_SPEED / engine.speed)


@kernel
def heat_transfer_scale(engine: Any) -> float:
    """Of the heat that passes in a cycle. The coefficient goes with speed to the 0.8 (Woschni, 1967)."""
    return float(time_scale(engine) ** 0.2)


@kernel
def phaser_travel(engine: Any, error: float) -> float:
    """A first-order lag with a rate limit. Friction on the camshaft makes retarding the faster way."""
    scale = time_scale(engine)
    cycles = max(engine.phaser_cycles / scale, 1.0)
    return float(min(max(error / cycles, -engine.advance_rate * scale), engine.retard_rate * scale))


@kernel
def recompress(engine: Any) -> tuple[float, float, float, float]:
    """The trapped gas when the intake opens: its mass and temperature, and its fuel and unused air."""
    trapped = 0.73 * volume(engine.evc, engine.compression_ratio)  # some escapes as the valve closes
    mass = 1e5 * engine.exhaust_pressure * trapped / (GAS_CONSTANT * engine.exhaust_temp)
    ratio = volume(engine.evc, engine.compression_ratio) / volume(0.0, engine.compression_ratio)
    hot_flame = 0.8 * exp(9000 * (1 / 1300 - 1 / (engine.exhaust_temp * ratio ** (POLYTROPIC_EXPONENT - 1))))
    # The cool flame goes with the pressure's square, not with temperature.
    cool_flame = 0.1 * (ratio / 8) ** (2 * POLYTROPIC_EXPONENT)
    share = 1 - exp(-engine.recompression_reactivity * (hot_flame + cool_flame) * time_scale(engine))
    burned = min(share * engine.unburned, engine.spare_air / STOICHIOMETRIC_AFR)
    temp = engine.exhaust_temp + burned * HEATING_VALUE / CP_EXHAUST
    temp -= min(engine.residual_cooling * heat_transfer_scale(engine), 1.0) * (temp - engine.wall_temp)
    return (
        mass,
        temp,
        mass * (engine.unburned - burned),
        mass * (engine.spare_air - STOICHIOMETRIC_AFR * burned),
    )


@kernel
def ignition_angle(engine: Any, temp: float, ivc_volume: float, exponent: float) -> float:
    """Where the Arrhenius rate, integrated along the compression, reaches 1 (Livengood and Wu, 1955)."""
    integral, angle = 0.0, -40.0
    while angle < LAST_IGNITION_ANGLE:
        ratio = ivc_volume / volume(angle + 0.5, engine.compression_ratio)
        temp_ratio = ratio ** (exponent - 1)
        arrhenius = exp(engine.activation_temp * (1 / 1000 - 1 / (temp * temp_ratio)))
        increment = 0.0095 * engine.reactivity * engine.intake_pressure * ratio * temp_ratio * arrhenius
        increment *= time_scale(engine)
        if integral + increment >= 1:
            return float(angle + (1 - integral) / increment)
        integral += increment
        angle += 1
    return LAST_IGNITION_ANGLE


@kernel
def burn(engine: Any, ignition: float, mixture_strength: float, deviate: float) -> tuple[float, float, float]:
    """CA50, the duration and the combustion efficiency. Late burns are slow, and expansion quenches them."""
    duration = engine.burn_duration * (0.45 + 0.55 * exp(min(ignition, 20.0) / 8.5)) * (1 + 0.04 * deviate)
    duration /= max(mixture_strength, 0.1) ** 0.3
    # Chemistry takes a fixed time, and the spread of ignition by compression a fixed angle: both count.
    duration /= sqrt(time_scale(engine))
    ca50 = ignition + duration / 2
    efficiency = 0.985 / (
        1 + exp((ca50 - engine.quench_angle - 4 * (mixture_strength - 1)) / engine.quench_width)
    )
    if ignition >= LAST_IGNITION_ANGLE:
        efficiency = 0.0
    return ca50, duration, efficiency


@kernel
def run_cycle(
    engines: Any,
    injected: float,
    ivo: float,
    evc: float,
    intake_temp: float,
    coolant_temp: float,
    deviates: Floats,
) -> tuple[float, float, float, float, float, float]:
    """NMEP, CA50, pressure rise, heat released and both phasers. `deviates` has three N(0, 1) draws."""
    engine = engines[0]
    ratio = engine.compression_ratio
    pressure = 1e5 * engine.intake_pressure
    engine.ivo += phaser_travel(engine, ivo - engine.ivo)
    engine.evc += phaser_travel(engine, evc - engine.evc)
    residual, residual_temp, carried_fuel, residual_air = recompress(engine)

    # Air, warmed in the port, fills the room that the residual leaves. Until the intake valve closes, the
    # piston pushes some of the mixture back.
    bdc_volume = volume(180.0, ratio)
    ivc_volume = volume(engine.ivo + engine.intake_duration, ratio)
    air_temp = intake_temp + 0.28 * heat_transfer_scale(engine) * (coolant_temp - intake_temp)
    capacity = pressure * bdc_volume / GAS_CONSTANT  # kg K, by the ideal gas law
    retained = ivc_volume / bdc_volume
    air = retained * max(capacity - residual * residual_temp, 0.1 * capacity) / air_temp
    residual *= retained
    injected *= 1 + 0.006 * deviates[0]
    mass = air + residual + injected
    fuel = injected + retained * carried_fuel
    oxidant = air + retained * residual_air
    enthalpy = air * CP_AIR * air_temp + residual * CP_EXHAUST * residual_temp - injected * LATENT_HEAT
    temp = enthalpy / (air * CP_AIR + residual * CP_EXHAUST) + 1.4 * deviates[1]  # mixing is never even

    mixture_strength = fuel / mass / NOMINAL_FUEL_FRACTION
    # Exhaust and fuel have more heat capacity than air.
    exponent = 1.37 - 0.032 * residual / mass - 0.001 * mixture_strength
    ignition = ignition_angle(engine, temp, ivc_volume, exponent)
    ca50, duration, efficiency = burn(engine, ignition, mixture_strength, deviates[2])
    burned = efficiency * min(fuel, oxidant / STOICHIOMETRIC_AFR)
    heat = burned * HEATING_VALUE

    # The heat is added at CA50. An early burn rings, which raises the heat transfer to the walls.
    heat_loss = engine.heat_loss * heat_transfer_scale(engine)
    wall_heat = heat * min(heat_loss * mixture_strength**0.4 * (0.6 + 0.8 / (1 + exp(ca50 / 8 - 0.8))), 0.8)
    ca50_volume = volume(min(ca50, 120.0), ratio)
    expansion_cooling = (ca50_volume / bdc_volume) ** (POLYTROPIC_EXPONENT - 1)
    work = 0.81 * (heat - wall_heat) * (1 - expansion_cooling)  # 19% goes to blowdown and a finite burn
    work -= 25 * residual * (residual_temp - engine.wall_temp)  # the recompression loop
    nmep = work / SWEPT_VOLUME - 1e5 * (engine.exhaust_pressure - engine.intake_pressure)
    motored_rise = 0.025 * pressure * (ivc_volume / volume(0.0, ratio)) ** exponent
    pressure_rise = motored_rise + 2.05 * (POLYTROPIC_EXPONENT - 1) * heat / ca50_volume / duration

    end_temp = expansion_cooling * (
        temp * (ivc_volume / ca50_volume) ** (exponent - 1) + (heat - wall_heat) / (mass * CV_BURNING)
    )
    blowdown = 1e5 * engine.exhaust_pressure * bdc_volume / (mass * GAS_CONSTANT * end_temp)
    engine.exhaust_temp = end_temp * blowdown ** (1 - 1 / POLYTROPIC_EXPONENT)
    engine.spare_air = (oxidant - STOICHIOMETRIC_AFR * burned) / mass
    settled_wall_temp = coolant_temp + engine.wall_heating * wall_heat / time_scale(engine)
    engine.wall_temp += (settled_wall_temp - engine.wall_temp) / max(
        engine.wall_cycles / time_scale(engine), 1.0
    )
    # With no flame, fuel condenses on the walls until they are wet. That is why relighting takes a while.
    flameless = 1 / (1 + (heat / 40) ** 2)
    engine.unburned = (fuel - burned) / mass * (1 - engine.wall_wetting * flameless * (1 - engine.wetness))
    engine.wetness += (flameless - engine.wetness) / 25
    return nmep / 1e5, ca50, pressure_rise / 1e5, heat, engine.ivo, engine.evc
