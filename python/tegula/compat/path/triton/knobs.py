"""The settings as attributes. Assigning one sets its environment variable."""

import os
from typing import Any

from tegula import _core
from tegula.runtime.options import flag


class _Setting:
    def __init__(self, name: str, default: bool | None = None) -> None:
        """It is a flag if it has a default, and else a text."""
        self.name, self.default = name, default

    def __get__(self, group: Any, owner: type | None = None) -> Any:
        return _core.setting(self.name) or None if self.default is None else flag(self.name, self.default)

    def __set__(self, group: Any, value: Any) -> None:
        os.environ.pop(f"TEGULA_{self.name}", None)
        os.environ[f"TRITON_{self.name}"] = "" if value is None else str(value if self.default is None else int(value))


def _group(**members: Any) -> Any:
    return type("Knobs", (), members)()


autotuning = _group(cache=_Setting("CACHE_AUTOTUNING", False), print=_Setting("PRINT_AUTOTUNING", False))
cache = _group(dir=_Setting("CACHE_DIR"), dump_dir=_Setting("DUMP_DIR"))
compilation = _group(
    allow_non_constexpr_globals=_Setting("ALLOW_NON_CONSTEXPR_GLOBALS", False),
    always_compile=_Setting("ALWAYS_COMPILE", False),
    dump_ir=_Setting("KERNEL_DUMP", False),
)
language = _group(default_fp_fusion=_Setting("DEFAULT_FP_FUSION", True), fp32_default=_Setting("F32_DEFAULT"))
nvidia = _group(libdevice_path=None)
runtime = _group(
    debug=_Setting("DEBUG", False),
    interpret=_Setting("INTERPRET", False),
    jit_post_compile_hook=None,
    launch_enter_hook=None,
    launch_exit_hook=None,
)
