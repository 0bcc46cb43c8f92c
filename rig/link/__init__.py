"""The CAN link: opening a bus, sending commands, and watching the link's health."""
