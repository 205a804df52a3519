"""Lipschitz constants without a list of the regions."""
