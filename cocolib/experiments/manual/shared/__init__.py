"""What the manual's experiments are built from. No module here is an experiment."""
