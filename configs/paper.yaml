# The experiment and the model of Janakiraman, Sterniak and Assanis (2012), on the built-in simulator.
base: simulated

# The paper skips on late CA50 alone. The aborting guards of the base still hold.
guards:
  late_combustion: {above: latest_ca50, count: 1, window: 1}
  early_combustion: null
  nmep_collapse: null
  pressure_rise: {count: 10, window: 10} # not in the paper: no step may knock for long

# After an unscreened step the exhaust phaser alone can need 20 cycles to reach the levels for relighting.
recovery: {max_failing: 30}

excitation: {strategy: paper}

model: {model: paper}
