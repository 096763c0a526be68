"""The book's experiments: parameters in, tidy rows out. They need only torch and numpy.

Each module has a ``Parameters`` dataclass, whose ``units()`` splits the work into
`cocolib.experiments.base.Unit` objects that can be run, cached and recorded one at a time.
"""
