"""Values that cannot be measurements, found in one way for every command that reads data."""
