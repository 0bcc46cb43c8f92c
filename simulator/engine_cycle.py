"""The thermodynamics of one cycle of an HCCI engine with negative valve overlap, compiled.

Units are SI, but for angles in degrees. Each function takes the engine as one record, which holds both its
settings and its `STATE`.
"""

from math import cos, exp, pi, radians, sin, sqrt
from typing import Any

from hcci.identify.arrays import Floats
from hcci.identify.compiled import kernel

STATE = {
    "exhaust_temp": 700.0,  # K, in the cylinder after blowdown
    "unburned": 0.0,  # mass share of fuel in the exhaust
    "spare_air": 0.2,  # mass share of unused air in the exhaust
    "wall_temp": 420.0,  # K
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
EXPANSION = 1.31  # polytropic exponent
USUAL_STRENGTH = 0.026  # fuel over charge, by mass
NO_IGNITION = 40.0  # degrees after top dead center, where the charge has cooled too far


@kernel
def volume(angle: float, compression_ratio: float) -> float:
    """Of the cylinder, by the slider-crank relation."""
    turn = radians(angle)
    travel = 1 - cos(turn) + ROD - sqrt(ROD**2 - sin(turn) ** 2)
    return SWEPT * (1 / (compression_ratio - 1) + travel / 2)


@kernel
def ignition_angle(engine: Any, temp: float, pressure: float, closed: float, exponent: float) -> float:
    """Where the Arrhenius rate, integrated along the compression, reaches 1 (Livengood and Wu, 1955)."""
    progress, angle, step = 0.0, -60.0, 1.0
    while angle < NO_IGNITION:
        ratio = closed / volume(angle + step / 2, engine.compression_ratio)
        heating = ratio ** (exponent - 1)
        arrhenius = exp(engine.activation_temp * (1 / 1000 - 1 / (temp * heating)))
        gain = step * 0.042 * engine.reactivity * pressure * ratio * heating / 20e5 * arrhenius
        if progress + gain >= 1:
            return float(angle + step * (1 - progress) / gain)
        progress += gain
        angle += step
    return NO_IGNITION


@kernel
def recompress(engine: Any) -> tuple[float, float, float, float]:
    """The trapped gas when the intake opens: its mass, temperature, fuel and unused air."""
    trapped = volume(engine.evc, engine.compression_ratio)
    mass = 0.85e5 * engine.exhaust_pressure * trapped / (GAS * engine.exhaust_temp)
    peak = engine.exhaust_temp * (trapped / volume(0.0, engine.compression_ratio)) ** (EXPANSION - 1)
    share = 1 - exp(-engine.recompression_reactivity * exp(4000 * (1 / 1000 - 1 / peak)))
    burned = min(share * engine.unburned, engine.spare_air / STOICHIOMETRIC)
    temp = engine.exhaust_temp + burned * HEATING_VALUE / CP_EXHAUST
    temp -= engine.residual_cooling * (temp - engine.wall_temp)
    return mass, temp, mass * (engine.unburned - burned), mass * (engine.spare_air - STOICHIOMETRIC * burned)


@kernel
def run_cycle(
    engines: Any, fuel: float, ivo: float, evc: float, intake: float, coolant: float, chance: Floats
) -> tuple[float, float, float, float, float, float]:
    """NMEP, CA50, pressure rise, heat released and both phasers. `chance` is three standard deviates."""
    engine = engines[0]
    rate, ratio = engine.phaser_rate, engine.compression_ratio
    engine.ivo += min(max((ivo - engine.ivo) / engine.phaser_cycles, -rate), rate)
    engine.evc += min(max((evc - engine.evc) / engine.phaser_cycles, -rate), rate)
    residual, residual_temp, carried, spare_air = recompress(engine)

    # Fresh air, warmed in the port, fills what room the residual leaves.
    closed = volume(engine.ivo + engine.intake_duration, ratio)
    air_temp = intake + 0.2 * (engine.wall_temp - intake)
    room = 1e5 * engine.intake_pressure * closed / GAS
    air = max(room - residual * residual_temp, 0.1 * room) / air_temp
    injected = fuel * (1 + 0.006 * chance[0])
    mass, fuel = air + residual + injected, injected + carried
    enthalpy = air * CP_AIR * air_temp + residual * CP_EXHAUST * residual_temp - injected * EVAPORATION
    temp = enthalpy / (air * CP_AIR + residual * CP_EXHAUST) + 2.0 * chance[1]
    pressure, strength = 1e5 * engine.intake_pressure, fuel / mass / USUAL_STRENGTH

    exponent = 1.37 - 0.04 * residual / mass - 0.012 * strength  # exhaust and fuel have more heat capacity
    ignition = ignition_angle(engine, temp, pressure, closed, exponent)
    duration = engine.burn_duration * (0.45 + 0.55 * exp(min(ignition, 20.0) / 11)) * (1 + 0.04 * chance[2])
    duration /= max(strength, 0.1) ** 0.3
    ca50 = ignition + duration / 2
    complete = 0.985 / (1 + exp((ca50 - engine.quench_angle - 6 * (strength - 1)) / engine.quench_width))
    burned = min(fuel, (air + spare_air) / STOICHIOMETRIC) * complete * (ignition < NO_IGNITION)
    heat = burned * HEATING_VALUE

    # The heat is added at CA50. An early burn rings, which scours the walls.
    lost = heat * engine.heat_loss * (0.6 + 0.8 / (1 + exp(ca50 / 8 - 0.8)))
    burning, bottom = volume(ca50, ratio), volume(180.0, ratio)
    compressed = temp * (closed / burning) ** (exponent - 1)
    burned_temp = compressed + (heat - lost) / (mass * CV_BURNING)
    expanded = (burning / bottom) ** (EXPANSION - 1)
    work = 0.79 * (heat - lost) * (1 - expanded)  # the rest is lost to the walls and the early blowdown
    overlap_work = 25 * pressure / 1e5 * residual * (residual_temp - engine.wall_temp)
    pumping = SWEPT * 1e5 * (engine.exhaust_pressure - engine.intake_pressure)
    nmep = (work - overlap_work - pumping) / SWEPT
    motored_rise = 0.025 * pressure * (closed / volume(0.0, ratio)) ** exponent
    rise = motored_rise + (EXPANSION - 1) * heat / burning * 1.9 / duration

    blowdown = 1e5 * engine.exhaust_pressure * bottom / (mass * GAS * burned_temp * expanded)
    engine.exhaust_temp = burned_temp * expanded * blowdown ** (1 - 1 / EXPANSION)
    engine.unburned = (fuel - burned) / mass
    engine.spare_air = (air + spare_air - STOICHIOMETRIC * burned) / mass
    engine.wall_temp += (coolant + 0.55 * lost - engine.wall_temp) / engine.wall_cycles
    return nmep / 1e5, ca50, rise / 1e5, heat, engine.ivo, engine.evc
