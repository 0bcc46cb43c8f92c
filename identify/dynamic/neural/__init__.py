"""The neural state-space family, trained on its free run."""
