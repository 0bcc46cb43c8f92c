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
}

SWEPT = pi / 4 * 0.086**3  # m³, from 86 mm of bore and stroke
ROD = 3.4  # in crank radii
GAS = 287.0  # J/(kg K)
HEATING_VALUE = 43e6  # J/kg
EVAPORATION = 0.35e6  # J/kg
STOICHIOMETRIC = 14.6
CP_AIR, CP_EXHAUST, CV_BURNING = 1020.0, 1130.0, 980.0  # J/(kg K)
EXPANSION = 1.31  # polytropic exponent of burned gas
USUAL_STRENGTH = 0.026  # fuel over charge, by mass
NO_IGNITION = 40.0  # degrees after top dead center, where the charge has cooled too far


@kernel
def volume(angle: float, compression_ratio: float) -> float:
    """Of the cylinder, by the slider-crank relation."""
    turn = radians(angle)
    travel = 1 - cos(turn) + ROD - sqrt(ROD**2 - sin(turn) ** 2)
    return SWEPT * (1 / (compression_ratio - 1) + travel / 2)


@kernel
def phaser_travel(engine: Any, error: float) -> float:
    """A first-order lag with a rate limit. Friction on the camshaft makes retarding the faster way."""
    return float(min(max(error / engine.phaser_cycles, -engine.advance_rate), engine.retard_rate))


@kernel
def recompress(engine: Any) -> tuple[float, float, float, float]:
    """The trapped gas when the intake opens: its mass and temperature, and its fuel and unused air."""
    trapped = 0.73 * volume(engine.evc, engine.compression_ratio)  # less what escapes as the valve closes
    mass = 1e5 * engine.exhaust_pressure * trapped / (GAS * engine.exhaust_temp)
    ratio = volume(engine.evc, engine.compression_ratio) / volume(0.0, engine.compression_ratio)
    hot_flame = 0.8 * exp(9000 * (1 / 1300 - 1 / (engine.exhaust_temp * ratio ** (EXPANSION - 1))))
    cool_flame = 0.1 * (ratio / 8) ** (2 * EXPANSION)  # goes with the pressure's square, not with temperature
    share = 1 - exp(-engine.recompression_reactivity * (hot_flame + cool_flame))
    burned = min(share * engine.unburned, engine.spare_air / STOICHIOMETRIC)
    temp = engine.exhaust_temp + burned * HEATING_VALUE / CP_EXHAUST
    temp -= engine.residual_cooling * (temp - engine.wall_temp)
    return mass, temp, mass * (engine.unburned - burned), mass * (engine.spare_air - STOICHIOMETRIC * burned)


@kernel
def ignition_angle(engine: Any, temp: float, closed: float, exponent: float) -> float:
    """Where the Arrhenius rate, integrated along the compression, reaches 1 (Livengood and Wu, 1955)."""
    progress, angle = 0.0, -40.0
    while angle < NO_IGNITION:
        ratio = closed / volume(angle + 0.5, engine.compression_ratio)
        heating = ratio ** (exponent - 1)
        arrhenius = exp(engine.activation_temp * (1 / 1000 - 1 / (temp * heating)))
        gain = 0.0095 * engine.reactivity * engine.intake_pressure * ratio * heating * arrhenius
        if progress + gain >= 1:
            return float(angle + (1 - progress) / gain)
        progress += gain
        angle += 1
    return NO_IGNITION


@kernel
def burn(engine: Any, ignition: float, strength: float, chance: float) -> tuple[float, float, float]:
    """CA50, the duration and the combustion efficiency. Late burns are slow, and expansion quenches them."""
    duration = engine.burn_duration * (0.45 + 0.55 * exp(min(ignition, 20.0) / 8.5)) * (1 + 0.04 * chance)
    duration /= max(strength, 0.1) ** 0.3
    ca50 = ignition + duration / 2
    efficiency = 0.985 / (1 + exp((ca50 - engine.quench_angle - 4 * (strength - 1)) / engine.quench_width))
    return ca50, duration, efficiency * (ignition < NO_IGNITION)


@kernel
def run_cycle(
    engines: Any, injected: float, ivo: float, evc: float, intake: float, coolant: float, chance: Floats
) -> tuple[float, float, float, float, float, float]:
    """NMEP, CA50, pressure rise, heat released and both phasers. `chance` is three standard deviates."""
    engine = engines[0]
    ratio, pressure = engine.compression_ratio, 1e5 * engine.intake_pressure
    engine.ivo += phaser_travel(engine, ivo - engine.ivo)
    engine.evc += phaser_travel(engine, evc - engine.evc)
    residual, residual_temp, carried, spare_air = recompress(engine)

    # Air, warmed in the port, fills the room that the residual leaves. Until the intake valve closes, the
    # piston pushes some of the mixture back.
    bottom, closed = volume(180.0, ratio), volume(engine.ivo + engine.intake_duration, ratio)
    air_temp, room, kept = intake + 0.28 * (coolant - intake), pressure * bottom / GAS, closed / bottom
    air = kept * max(room - residual * residual_temp, 0.1 * room) / air_temp
    residual *= kept
    injected *= 1 + 0.006 * chance[0]
    mass, fuel, oxidant = air + residual + injected, injected + kept * carried, air + kept * spare_air
    enthalpy = air * CP_AIR * air_temp + residual * CP_EXHAUST * residual_temp - injected * EVAPORATION
    temp = enthalpy / (air * CP_AIR + residual * CP_EXHAUST) + 1.4 * chance[1]  # mixing is never even

    strength = fuel / mass / USUAL_STRENGTH
    exponent = 1.37 - 0.032 * residual / mass - 0.001 * strength  # exhaust and fuel have more heat capacity
    ignition = ignition_angle(engine, temp, closed, exponent)
    ca50, duration, efficiency = burn(engine, ignition, strength, chance[2])
    burned = efficiency * min(fuel, oxidant / STOICHIOMETRIC)
    heat = burned * HEATING_VALUE

    # The heat is added at CA50. An early burn rings, which scours the walls.
    lost = heat * min(engine.heat_loss * strength**0.4 * (0.6 + 0.8 / (1 + exp(ca50 / 8 - 0.8))), 0.8)
    burning = volume(min(ca50, 120.0), ratio)
    expanded = (burning / bottom) ** (EXPANSION - 1)
    work = 0.81 * (heat - lost) * (1 - expanded)  # the rest goes with the blowdown and the burn's duration
    work -= 25 * residual * (residual_temp - engine.wall_temp)  # the recompression loop
    nmep = work / SWEPT - 1e5 * (engine.exhaust_pressure - engine.intake_pressure)
    motored_rise = 0.025 * pressure * (closed / volume(0.0, ratio)) ** exponent
    rise = motored_rise + 2.05 * (EXPANSION - 1) * heat / burning / duration

    end_temp = expanded * (temp * (closed / burning) ** (exponent - 1) + (heat - lost) / (mass * CV_BURNING))
    blowdown = 1e5 * engine.exhaust_pressure * bottom / (mass * GAS * end_temp)
    engine.exhaust_temp = end_temp * blowdown ** (1 - 1 / EXPANSION)
    engine.spare_air = (oxidant - STOICHIOMETRIC * burned) / mass
    engine.wall_temp += (coolant + engine.wall_heating * lost - engine.wall_temp) / engine.wall_cycles
    # With no flame, fuel condenses on the walls until they are wet. That is why relighting takes a while.
    flameless = 1 / (1 + (heat / 40) ** 2)
    engine.unburned = (fuel - burned) / mass * (1 - engine.wall_wetting * flameless * (1 - engine.wetness))
    engine.wetness += (flameless - engine.wetness) / 25
    return nmep / 1e5, ca50, rise / 1e5, heat, engine.ivo, engine.evc
