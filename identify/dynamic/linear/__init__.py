"""The linear families: ARX and subspace."""
