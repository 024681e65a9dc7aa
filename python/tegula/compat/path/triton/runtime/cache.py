from tegula import _core


def triton_key() -> str:
    """Differs between any two builds, for the keys of other caches."""
    return f"tegula-{_core.build_identity()}"
