"""The `hcci` command."""
