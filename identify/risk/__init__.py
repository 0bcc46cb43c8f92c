"""The risk model: the chance that a step of the actuators takes a measurement past its limit."""
