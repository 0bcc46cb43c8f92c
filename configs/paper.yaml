# The experiment and the model of Janakiraman, Sterniak and Assanis (2012), on the built-in simulator.
base: simulated

# The paper skips on late CA50 alone. The aborting guards of the base still hold.
guards:
  late_combustion: {above: latest_ca50, count: 1, window: 1}
  early_combustion: null
  nmep_collapse: null
  pressure_rise: null

excitation: {strategy: paper}

model: {model: paper}
