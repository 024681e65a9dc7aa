"""Writes random kernels around dots, whose results are exact whatever the order of their sums."""
