"""MQTT telemetry. It only publishes: nothing that is received moves an actuator."""
