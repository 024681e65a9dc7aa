from tegula.compat.cache import FileCacheManager, get_cache_manager, triton_key
from tegula.compat.cache import base32 as _base32

__all__ = ["FileCacheManager", "_base32", "get_cache_manager", "triton_key"]
