"""Files that other programs wrote, as tables."""
