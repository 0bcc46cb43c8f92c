"""The decisions of a run, as a pure step from reports to commands."""
