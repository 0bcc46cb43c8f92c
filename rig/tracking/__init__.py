"""Closed-loop runs: a predictive controller follows a table of targets, under the supervisor."""
