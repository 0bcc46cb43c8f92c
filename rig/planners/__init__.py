"""What chooses the steps: the survey, the excitation, or a table."""
