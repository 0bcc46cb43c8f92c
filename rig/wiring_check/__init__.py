"""Testing a cell's wiring: first by listening, then with one small step of each actuator."""
