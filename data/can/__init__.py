"""A DBC bound to a config's signals: frames into cycles, and values into frames."""
