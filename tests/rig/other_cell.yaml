# As unlike the reference as a cell gets: big-endian, extended and FD frames, angles before top dead center,
# no cycle number, no echo, slow temperatures, and a multiplexed indicating system with its own counter,
# delay and channel, whose identifier is also in use on the first channel.
bus: {interface: virtual}
second_bus: {interface: virtual, channel: can1}
cylinders: 2
link:
  dbc: [other_cell.dbc, other_indicator.dbc]
  enable: HostFuel.Bypass
  latency: 4
  messages:
    HostFuel: {checksum: Xor, checksum_kind: xor, constants: {Mode: 7}}
    EcuFast: {alive: Life}
    IndiResult: {cycle: Count, own_counter: true, delay: 2, second_bus: true}
actuators:
  fuel_mass: {unit: mg, min: 7.0437, max: 12.9161, ramp: 0.1, signal: HostFuel.InjQty, scale: 0.75}
  ivo: {unit: deg, min: 78, max: 128, ramp: 5, signal: HostCams.InOpen, scale: -1}
  evc: {unit: deg, min: -119, max: -69, ramp: 5, signal: HostCams.ExClose, scale: -1}
measurements:
  nmep: {unit: bar, signal: "IndiResult.Imep{cylinder}", scale: 0.01}
  ca50: {unit: deg, signal: [IndiResult.Ai50_1, IndiResult.Ai50_2], scale: -1}
  max_pressure_rise: {unit: bar/deg, signal: "IndiResult.Rmax{cylinder}"}
  speed: {unit: rpm, signal: EcuFast.EngSpd}
  intake_temp: {unit: °C, signal: CellTemps.TAir, offset: -273, max_age: 25}
  coolant_temp: {unit: °C, signal: CellTemps.TWater, offset: -273, max_age: 25}
safe_point: {fuel_mass: 9.75, ivo: 100, evc: -100}
guards:
  late_combustion: {signal: ca50, above: 21, invalid: true, action: skip}
start: {prove: 3}
