"""What the experiments on certificates share. No module here is an experiment."""
