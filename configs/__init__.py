"""Bundled configurations and the reference DBC."""
