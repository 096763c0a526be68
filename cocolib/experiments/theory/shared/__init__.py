"""What the chapters of theory share. No module here is an experiment."""
