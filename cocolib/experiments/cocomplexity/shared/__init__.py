"""What the experiments on invariance share. No module here is an experiment."""
