"""Jinja templates of the C files and of the FMU's description."""
