"""The same as `tl.extra.libdevice`."""

from tegula.language.extra.libdevice import *  # noqa: F403
