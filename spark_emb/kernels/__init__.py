"""Numba loops over plain arrays."""
