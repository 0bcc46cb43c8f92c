"""Steady-state models: maps from settings to settled outputs."""
