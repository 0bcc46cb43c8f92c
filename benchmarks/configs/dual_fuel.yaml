# The engine many_actuators.py:DualFuel, with six actuators.
base: shared.yaml

link:
  enable: DualFuelCommand.Enable
  fuel_cut: DualFuelCommand.FuelCut
  in_control: DualFuelApplied.InControl
  messages:
    DualFuelCommand: {alive: Alive}
    DualFuelApplied: {cycle: Cycle}

actuators:
  diesel: {unit: mg, min: 4, max: 22, ramp: 0.3, signal: DualFuelCommand.Diesel, echo: DualFuelApplied.Diesel}
  timing: {unit: deg, min: 2, max: 20, ramp: 0.5, signal: DualFuelCommand.Timing, echo: DualFuelApplied.Timing}
  split: {unit: "%", min: 0, max: 40, ramp: 1, signal: DualFuelCommand.Split, echo: DualFuelApplied.Split}
  gas: {unit: mg, min: 0, max: 6, ramp: 0.1, signal: DualFuelCommand.Gas, echo: DualFuelApplied.Gas}
  egr: {unit: "%", min: 0, max: 40, ramp: 0.6, rate: 1, min_hold: 30, signal: DualFuelCommand.Egr, echo: DualFuelApplied.Egr}
  boost: {unit: hPa, min: 1200, max: 2200, ramp: 15, rate: 25, min_hold: 40, signal: DualFuelCommand.Boost, echo: DualFuelApplied.Boost}

safe_point: {diesel: 11, timing: 10, split: 20, gas: 2, egr: 15, boost: 1700}

limits: {latest_ca50: 27, highest_pressure_rise: 5, highest_pmax: 135, highest_exhaust_temp: 700}

survey:
  limits:
    ca50: {min: -3, max: 24, scatter: 2}
    nmep: {min: 1.5}
    excess_air: {min: 1.2}
    exhaust_temp: {max: 620}
