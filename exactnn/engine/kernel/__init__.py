"""The inner loops. Each function runs as plain Python, and unchanged under Numba.

Nothing here allocates or recurses: all state is in the arrays of `state.py`, so a walk can stop
after any step and go on later. docs/internals/filter.md derives every error radius.
"""
