"""The run folder, and the rule that says which of its cycles are fitted."""
