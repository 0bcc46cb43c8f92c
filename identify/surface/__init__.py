"""The form of every steady-state model."""
