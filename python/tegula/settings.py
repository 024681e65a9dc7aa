"""The environment's `TEGULA_` variables, each of which falls back to its `TRITON_` spelling."""

from tegula import _core


def flag(name: str, default: bool = False) -> bool:
    """A setting that is on or off."""
    value = _core.setting(name).lower()
    return value not in ("0", "false", "off", "no") if value else default
