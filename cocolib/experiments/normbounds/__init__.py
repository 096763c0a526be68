"""The figures of "Rethought Generalization", and checks of its bound.

Figure 1 is `decay`, Figures 2 and 3 are `noise`, Figure 4 is `size`, and Figures 5 and 6 are
`batch`. All train by the units of ``shared/runs.py``.
"""
