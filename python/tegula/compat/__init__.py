"""All that exists only so that Tegula can be imported as `triton`.

The folder `path` holds a package of that name. Being a real folder on the module path, it also reaches child processes,
and hides Triton where that is installed.
"""

import os
import sys

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def install() -> None:
    imported = sys.modules.get("triton")
    if imported is not None and not (getattr(imported, "__file__", None) or "").startswith(FOLDER):
        raise ImportError(
            "Triton is imported already, and the two must not mix\n"
            "help: call tegula.install_as_triton() before other imports, or start the program with `tegula run`"
        )
    sys.path[:] = [FOLDER, *(entry for entry in sys.path if entry != FOLDER)]
    # Relative entries would lose Tegula in a child that starts elsewhere.
    inherited = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join([FOLDER, *(entry for entry in inherited if entry != FOLDER)])
