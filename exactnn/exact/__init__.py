"""Exact numbers, matrices, polytopes and functions of one variable."""
