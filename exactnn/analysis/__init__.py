"""Folds over the cells of a network: counts, ranges, Lipschitz constants, errors, lower bounds."""
