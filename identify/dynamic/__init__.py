"""Models of how outputs follow inputs from cycle to cycle: fitting, choosing, scoring and running them."""
