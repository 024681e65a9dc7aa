from tegula.runtime.jit import InterpretedFunction

__all__ = ["InterpretedFunction"]
