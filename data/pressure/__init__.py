"""Cylinder pressure against crank angle, reduced to values per cycle."""
