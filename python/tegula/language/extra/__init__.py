"""What is particular to NVIDIA's GPUs."""

from tegula.language.extra import cuda, libdevice

__all__ = ["cuda", "libdevice"]
