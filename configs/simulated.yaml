# Our best practice, on the built-in simulator. docs/configuration.md explains each key.
seed: 0
cycles: 30000

bus: {interface: virtual, channel: can0}

link:
  dbc: reference
  enable: RigCommand.Enable
  fuel_cut: RigCommand.FuelCut
  in_control: Applied.InControl
  messages:
    RigCommand: {alive: Alive, checksum: Checksum}
    Applied: &report {cycle: Cycle, checksum: Checksum}
    Conditions: *report
    Phasers: *report
    Combustion{cylinder}: *report

# The limits are the extremes of Janakiraman, Sterniak and Assanis (2012).
actuators:
  fuel_mass: {unit: mg, min: 7.0437, max: 12.9161, ramp: 0.1, signal: RigCommand.FuelMass, echo: Applied.FuelMass}
  ivo: {unit: deg, min: 78, max: 128, ramp: 1, signal: RigCommand.IVO, echo: Applied.IVO}
  evc: {unit: deg, min: -119, max: -69, ramp: 1, signal: RigCommand.EVC, echo: Applied.EVC}

measurements:
  nmep: {unit: bar, signal: "Combustion{cylinder}.NMEP"}
  ca50: {unit: deg, signal: "Combustion{cylinder}.CA50"}
  max_pressure_rise: {unit: bar/deg, signal: "Combustion{cylinder}.MaxPressureRise"}
  speed: {unit: rpm, signal: Conditions.Speed, set_point: {signal: Dynamometer.Speed, rate: 10}}
  intake_temp: {unit: °C, signal: Conditions.IntakeTemp, set_point: {signal: Heater.IntakeTemp, rate: 0.5}}
  coolant_temp: {unit: °C, signal: Conditions.CoolantTemp}
  ivo_actual: {unit: deg, signal: Phasers.IVO, position_of: ivo}
  evc_actual: {unit: deg, signal: Phasers.EVC, position_of: evc}

safe_point: {fuel_mass: 9, ivo: 103, evc: -100}

limits: {latest_ca50: 21, lowest_nmep: 1.0, highest_pressure_rise: 8}

guards:
  late_combustion: {signal: ca50, above: latest_ca50, invalid: true, action: skip}
  early_combustion: {signal: ca50, below: -10, action: skip}
  nmep_collapse: {signal: nmep, below: lowest_nmep, invalid: true, action: recover}
  pressure_rise: {signal: max_pressure_rise, above: highest_pressure_rise, invalid: true, action: skip}
  sustained_pressure_rise: {signal: max_pressure_rise, above: 15, count: 5, window: 10, action: abort, abort: fuel_cut}
  speed: {signal: speed, below: 2000, above: 3000, invalid: true, count: 3, window: 3, action: abort, abort: hand_back}
  coolant_temp: {signal: coolant_temp, above: 110, invalid: true, count: 3, window: 3, action: abort}
  intake_temp: {signal: intake_temp, above: 90, invalid: true, count: 3, window: 3, action: abort}
  ivo_phaser: {signal: ivo_actual, lag_above: 6, count: 40, window: 40, action: abort, abort: hand_back}
  evc_phaser: {signal: evc_actual, lag_above: 6, count: 40, window: 40, action: abort, abort: hand_back}

start:
  conditions: {speed: 50, intake_temp: 5, coolant_temp: 5}

# More fuel and more trapped heat: at the safe point a dead cylinder can take 40 cycles to light.
# A cylinder that burns bears that heat only with little fuel.
recovery:
  relight: {fuel_mass: [12, 7.1], ivo: 80, evc: -112}

# Every cycle at a stable point keeps these limits, and those of the guards.
survey:
  limits:
    ca50: {min: -2, max: latest_ca50, scatter: 2.5}
    nmep: {min: 1.5}
    max_pressure_rise: {max: highest_pressure_rise}

cleaning:
  misfire: {ca50: {above: latest_ca50}, nmep: {below: lowest_nmep}}
  after: 3

model:
  inputs: [fuel_mass, ivo, evc, coolant_temp, intake_temp]
  outputs: [nmep, ca50]
