from tegula.errors import TegulaError as TritonError

__all__ = ["TritonError"]
