# What the configs in this folder share. Each adds its actuators, its safe point and its limits.
bus: {interface: virtual, channel: can0, fd: true}

link:
  dbc: many_actuators.dbc
  messages:
    Results: {cycle: Cycle}

measurements:
  nmep: {unit: bar, signal: Results.Nmep}
  ca50: {unit: deg, signal: Results.Ca50}
  max_pressure_rise: {unit: bar/deg, signal: Results.MaxPressureRise}
  pmax: {unit: bar, signal: Results.Pmax}
  excess_air: {signal: Results.ExcessAir}
  exhaust_temp: {unit: °C, signal: Results.ExhaustTemp}
  speed: {unit: rpm, signal: Results.Speed}
  intake_temp: {unit: °C, signal: Results.IntakeTemp}

guards:
  late_combustion: {signal: ca50, above: latest_ca50, invalid: true, action: skip}
  early_combustion: {signal: ca50, below: -10, action: skip}
  nmep_collapse: {signal: nmep, below: 1.0, invalid: true, action: recover}
  pressure_rise: {signal: max_pressure_rise, above: highest_pressure_rise, invalid: true, action: skip}
  peak_pressure: {signal: pmax, above: highest_pmax, action: skip}
  exhaust_temp: {signal: exhaust_temp, above: highest_exhaust_temp, count: 3, window: 3, action: recover}
  speed: {signal: speed, below: 1200, above: 3000, count: 3, window: 3, action: abort, abort: hand_back}

start:
  conditions: {speed: 50, intake_temp: 5}

cleaning:
  misfire: {ca50: {above: latest_ca50}, nmep: {below: 1.0}}

model:
  outputs: [nmep, ca50]

simulator: {speed: 2000}
