"""A run's configuration and its sections."""
