"""Run folders and tables as the rows that a model is fitted to."""
