"""The excitation: the A-PRBS, its screening, and the checks on coverage, convergence and drift."""
