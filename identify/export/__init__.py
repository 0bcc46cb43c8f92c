"""Models as C source and as FMUs."""
