"""What the operator sees and presses: the arming prompt, the live view and the keys."""
