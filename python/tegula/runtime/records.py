"""The JSON files in which tuning keeps what it measured."""

import json
import os
import re
import threading
from pathlib import Path
from typing import Any, NamedTuple

from tegula import _core
from tegula.errors import TegulaError


def folder() -> Path:
    return Path(_core.cache_folder(), "tuning")


def make_private_folder(path: Path) -> None:
    """With its parents, as the cache of kernels does: one of them may be that cache."""
    if not path.is_dir():
        make_private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)


def as_file_name(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII)[:64]


class Format(NamedTuple):
    name: str
    version: int

    def read(self, path: Path) -> dict[str, Any]:
        try:
            record = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise TegulaError(f"cannot read {path}: {error}") from None
        if not isinstance(record, dict) or record.get("format") != self.name:
            raise TegulaError(f"{path} is not in the format '{self.name}'")
        if (version := record.get("version")) != self.version:
            raise TegulaError(f"{path} has version {version} of its format, and this Tegula reads {self.version}")
        return record

    def write(self, path: Path, indent: int | None = 1, **fields: Any) -> None:
        """Other processes see the old file or the new one, and never a part."""
        text = json.dumps({"format": self.name, "version": self.version, **fields}, indent=indent)
        draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
        try:
            make_private_folder(path.parent)
            try:
                draft.touch(0o600 if path.is_relative_to(folder()) else 0o666)
                draft.write_text(text + "\n")
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise TegulaError(f"cannot write {path}: {error}") from None
