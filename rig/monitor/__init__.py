"""The live view, its keys, and MQTT telemetry."""
