"""What runs, stores, judges, shows and sweeps any experiment, which it finds by name.

A GPU host has no Jupyter or Matplotlib, so ``python -m cocolib.experiments`` must reach neither.
"""
