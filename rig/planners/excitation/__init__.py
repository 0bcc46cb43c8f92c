"""Choosing the steps of an experiment: the A-PRBS, its screening, and a user's own table."""
