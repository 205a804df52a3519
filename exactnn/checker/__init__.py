"""Checks evidence. It imports only the standard library, NumPy and python-flint, so a copy of it runs alone.

Start at `evidence.py`. docs/internals/format/ specifies what is checked, and why that suffices.
"""
