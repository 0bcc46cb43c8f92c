"""The stable envelope: where an engine may be held, as a function of all its actuators."""
