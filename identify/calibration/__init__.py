"""Best settings, Pareto fronts and look-up tables from a steady-state model."""
