"""What the experiments on the norm bound share. No module here is an experiment."""
