"""The steady-state survey, which finds the stable envelope of an unknown engine."""
