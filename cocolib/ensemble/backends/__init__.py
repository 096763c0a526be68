"""Ways to run many networks: `compiled` and `torch` run a plan, and `loop` calls the modules."""
