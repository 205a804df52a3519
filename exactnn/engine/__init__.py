"""Cuts a convex domain into the cells on which a network is affine."""
