"""Writes random kernels whose results are exact in any order, and holds the executors to each other on them."""
