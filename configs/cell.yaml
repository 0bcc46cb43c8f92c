# A test cell's config. Work through it from the top, then run `hcci check` on this file.
# The numbers describe a 2.0 L research engine at 2500 rpm: replace every one with your own.
# docs/configuration.md explains each key.
seed: 0
cycles: 30000 # the most after the survey; 24 minutes at 2500 rpm
excitation: {until_converged: true} # end sooner, once more data would hardly improve the model

bus: # any python-can interface. For SocketCAN, `ip link` sets the bit rate.
  interface: socketcan
  channel: can0
# Or replace those three lines with one of these, at your bus's own bit rates:
# bus: {interface: kvaser, channel: 0, bitrate: 500000}
# bus: {interface: pcan, channel: PCAN_USBBUS1, bitrate: 500000}
# bus: {interface: vector, channel: 0, bitrate: 500000, options: {app_name: CANalyzer}} # its CAN 1
# For CAN FD:
# bus: {interface: kvaser, channel: 0, bitrate: 500000, fd: true, data_bitrate: 2000000}
# bus: {interface: pcan, channel: PCAN_USBBUS1, bitrate: 500000, fd: true, data_bitrate: 2000000}
# bus: {interface: vector, channel: 0, bitrate: 500000, fd: true, data_bitrate: 2000000}
# bus: {interface: socketcan, channel: can0, fd: true}
# second_bus: {interface: socketcan, channel: can1} # for an indicating system on its own channel

cylinders: 1 # `{cylinder}` in a name below counts from 1 to this; guards watch each cylinder

link: # signals are written Message.Signal, as in your DBC
  dbc: reference # or your own file, or a list of files, relative to this one
  enable: RigCommand.Enable # 1 while the rig is in control
  fuel_cut: RigCommand.FuelCut # optional
  in_control: Applied.InControl # optional: the controller says that it follows the rig
  latency: 1 # the answer to cycle k acts in cycle k + latency; `hcci check --arm` measures it
  timeout: 1.0 # seconds of silence that abort the run
  messages: # optional: cycle, alive, checksum, checksum_kind, own_counter, delay, second_bus, constants
    RigCommand: {alive: Alive, checksum: Checksum} # `period: 0.01` repeats it every 10 ms
    Applied: {cycle: Cycle, checksum: Checksum}
    Conditions: {cycle: Cycle, checksum: Checksum}
    Phasers: {cycle: Cycle, checksum: Checksum}
    Combustion{cylinder}: {cycle: Cycle, checksum: Checksum}

# Nothing outside min and max is ever sent. `ramp` is the change per cycle on the way to the safe point.
# `echo` is the value that the controller says it applied; leave it out if there is none.
# With `{cylinder}` in `signal` and `echo`, one value drives every cylinder; `trims: [0, 0.2]` offsets each.
# Ours = scale * the DBC's value + offset. Valve angles count after gas-exchange top dead center:
# if your controller counts before it, add `scale: -1`.
actuators:
  fuel_mass: {unit: mg, min: 7.0437, max: 12.9161, ramp: 0.1, signal: RigCommand.FuelMass, echo: Applied.FuelMass}
  ivo: {unit: deg, min: 78, max: 128, ramp: 1, signal: RigCommand.IVO, echo: Applied.IVO}
  evc: {unit: deg, min: -119, max: -69, ramp: 1, signal: RigCommand.EVC, echo: Applied.EVC}

# For a signal on its own timer, add `max_age`: the cycles for which its last value holds.
# If a number such as 999 means "no value", add `valid: [lowest, highest]`.
# For a campaign that sets the speed itself, add `set_point: {signal: Dynamometer.Speed, rate: 10}`.
measurements:
  nmep: {unit: bar, signal: "Combustion{cylinder}.NMEP"}
  ca50: {unit: deg, signal: "Combustion{cylinder}.CA50"} # after firing top dead center
  max_pressure_rise: {unit: bar/deg, signal: "Combustion{cylinder}.MaxPressureRise"}
  speed: {unit: rpm, signal: Conditions.Speed}
  intake_temp: {unit: °C, signal: Conditions.IntakeTemp}
  coolant_temp: {unit: °C, signal: Conditions.CoolantTemp}
  ivo_actual: {unit: deg, signal: Phasers.IVO, position_of: ivo} # optional, like its guard
  evc_actual: {unit: deg, signal: Phasers.EVC, position_of: evc}

# Where your engine is known to burn steadily. Runs start, recover and end here. There is no default.
safe_point:
  fuel_mass:
  ivo:
  evc:

# Numbers that the guards, the survey and the cleaning rule share, under names of your choice.
limits:
  latest_ca50: 21 # deg
  lowest_nmep: 1.0 # bar
  highest_pressure_rise: 8 # bar/deg

# A guard trips when `count` of the last `window` cycles (1 of 1 by default) are out of bounds.
# action: skip (to the next step), recover (at the safe point), or abort.
# abort: safe_point (ramp there, then hand back; the default), hand_back (at once), or fuel_cut.
guards:
  late_combustion: {signal: ca50, above: latest_ca50, invalid: true, action: skip}
  early_combustion: {signal: ca50, below: -10, action: skip}
  nmep_collapse: {signal: nmep, below: lowest_nmep, invalid: true, action: recover}
  pressure_rise: {signal: max_pressure_rise, above: highest_pressure_rise, invalid: true, action: skip}
  sustained_pressure_rise: {signal: max_pressure_rise, above: 15, count: 5, window: 10, action: abort, abort: fuel_cut}
  speed: {signal: speed, below: 2000, above: 3000, invalid: true, count: 3, window: 3, action: abort, abort: hand_back}
  coolant_temp: {signal: coolant_temp, above: 110, invalid: true, count: 3, window: 3, action: abort}
  intake_temp: {signal: intake_temp, above: 90, invalid: true, count: 3, window: 3, action: abort}
  ivo_phaser: {signal: ivo_actual, lag_above: 6, invalid: true, count: 40, window: 40, action: abort, abort: hand_back}
  evc_phaser: {signal: evc_actual, lag_above: 6, invalid: true, count: 40, window: 40, action: abort, abort: hand_back}

survey: # what a steady point must keep to, besides the guards; `scatter` is from cycle to cycle
  limits:
    ca50: {min: -2, max: latest_ca50, scatter: 2.5}
    nmep: {min: 1.5}
    max_pressure_rise: {max: highest_pressure_rise}

start:
  prove: 30 # healthy cycles at the safe point before the first step
  conditions: {speed: 50, intake_temp: 5, coolant_temp: 5} # how far from the envelope's they may be, throughout

recovery:
  after_skips: 3 # steps in a row that trip a guard
  patience: 100 # cycles at the safe point before giving up
  abort: hand_back
  max_failing: 20 # cycles of a dead or knocking cylinder before the fuel is cut
  # relight: {fuel_mass: [12, 7.1], ivo: 80, evc: -112} # where a dead cylinder lights again; 7.1 once one knocks

cleaning: # what counts as a misfire (an invalid value does too), and how many cycles after one are not fitted
  misfire: {ca50: {above: latest_ca50}, nmep: {below: lowest_nmep}}
  after: 3

# telemetry: {host: broker.lab, topic: hcci/cell-1} # publishes over MQTT, for `hcci watch`

model:
  inputs: [fuel_mass, ivo, evc, coolant_temp, intake_temp]
  outputs: [nmep, ca50]
