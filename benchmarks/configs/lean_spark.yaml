# The engine many_actuators.py:LeanSpark, with six actuators.
base: shared.yaml

link:
  enable: LeanSparkCommand.Enable
  fuel_cut: LeanSparkCommand.FuelCut
  in_control: LeanSparkApplied.InControl
  messages:
    LeanSparkCommand: {alive: Alive}
    LeanSparkApplied: {cycle: Cycle}

actuators:
  fuel: {unit: mg, min: 18, max: 34, ramp: 0.25, signal: LeanSparkCommand.Fuel, echo: LeanSparkApplied.Fuel}
  spark: {unit: deg, min: 10, max: 36, ramp: 0.6, signal: LeanSparkCommand.Spark, echo: LeanSparkApplied.Spark}
  overlap: {unit: deg, min: 0, max: 40, ramp: 1, rate: 2, signal: LeanSparkCommand.Overlap, echo: LeanSparkApplied.Overlap}
  water: {unit: mg, min: 0, max: 8, ramp: 0.2, signal: LeanSparkCommand.Water, echo: LeanSparkApplied.Water}
  egr: {unit: "%", min: 0, max: 20, ramp: 0.3, rate: 0.6, min_hold: 25, signal: LeanSparkCommand.Egr, echo: LeanSparkApplied.Egr}
  boost: {unit: hPa, min: 1100, max: 1900, ramp: 12, rate: 20, min_hold: 40, signal: LeanSparkCommand.Boost, echo: LeanSparkApplied.Boost}

safe_point: {fuel: 25, spark: 21, overlap: 15, water: 3, egr: 7, boost: 1500}

limits: {latest_ca50: 32, highest_pressure_rise: 6, highest_pmax: 105, highest_exhaust_temp: 780}

survey:
  limits:
    ca50: {min: 0, max: 30, scatter: 2.5}
    nmep: {min: 4}
    excess_air: {min: 1.05}
    exhaust_temp: {max: 700}
