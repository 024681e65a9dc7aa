from tegula.errors import AutotunerError, OutOfResources, PTXASError
from tegula.errors import ExecutionError as InterpreterError

__all__ = ["AutotunerError", "InterpreterError", "OutOfResources", "PTXASError"]
