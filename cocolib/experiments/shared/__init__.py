"""What the experiments of several parts share."""
