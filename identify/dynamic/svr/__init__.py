"""ν-support-vector regression: its solver, the estimator, and the NARX models made of it."""
