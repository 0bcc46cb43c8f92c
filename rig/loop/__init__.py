"""The loop that answers each cycle, and the work that it hands to other threads."""
