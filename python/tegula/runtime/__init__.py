"""Launching, tuning and inspecting kernels."""
