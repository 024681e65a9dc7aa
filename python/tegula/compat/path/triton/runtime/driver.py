from tegula.compat.driver import driver

__all__ = ["driver"]
