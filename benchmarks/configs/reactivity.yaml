# The engine many_actuators.py:Reactivity, with nine actuators.
base: shared.yaml

link:
  enable: ReactivityCommand.Enable
  fuel_cut: ReactivityCommand.FuelCut
  in_control: ReactivityApplied.InControl
  messages:
    ReactivityCommand: {alive: Alive}
    ReactivityApplied: {cycle: Cycle}

actuators:
  diesel: {unit: mg, min: 3, max: 12, ramp: 0.15, signal: ReactivityCommand.Diesel, echo: ReactivityApplied.Diesel}
  gasoline: {unit: mg, min: 4, max: 24, ramp: 0.3, signal: ReactivityCommand.Gasoline, echo: ReactivityApplied.Gasoline}
  pilot: {unit: deg, min: 25, max: 70, ramp: 1, signal: ReactivityCommand.Pilot, echo: ReactivityApplied.Pilot}
  main: {unit: deg, min: 5, max: 40, ramp: 0.8, signal: ReactivityCommand.Main, echo: ReactivityApplied.Main}
  split: {unit: "%", min: 20, max: 80, ramp: 1.5, signal: ReactivityCommand.Split, echo: ReactivityApplied.Split}
  rail: {unit: bar, min: 400, max: 1400, ramp: 20, rate: 40, min_hold: 10, signal: ReactivityCommand.Rail, echo: ReactivityApplied.Rail}
  ivc: {unit: deg, min: 0, max: 70, ramp: 1.5, rate: 3, signal: ReactivityCommand.Ivc, echo: ReactivityApplied.Ivc}
  egr: {unit: "%", min: 0, max: 45, ramp: 0.6, rate: 1, min_hold: 30, signal: ReactivityCommand.Egr, echo: ReactivityApplied.Egr}
  boost: {unit: hPa, min: 1200, max: 2100, ramp: 15, rate: 25, min_hold: 40, signal: ReactivityCommand.Boost, echo: ReactivityApplied.Boost}
constraints: ["pilot - main >= 8"]

safe_point: {diesel: 7, gasoline: 12, pilot: 48, main: 20, split: 50, rail: 800, ivc: 35, egr: 22, boost: 1600}

limits: {latest_ca50: 22, highest_pressure_rise: 8, highest_pmax: 140, highest_exhaust_temp: 650}

survey:
  limits:
    ca50: {min: -2, max: 20, scatter: 2.2}
    nmep: {min: 1.5}
    excess_air: {min: 1.25}
    exhaust_temp: {max: 560}
