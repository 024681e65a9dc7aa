"""Keeps a command from writing over a file of the user's, as `tegula profile --trace train.py` would."""

from pathlib import Path

from tegula.runtime.caller import usage_error

_HEAD_BYTES = 4096


def check_output(path: Path, mark: str) -> None:
    """A file that exists must be empty, or else have the mark that the command puts near the start of its own."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and mark.encode() not in head:
        raise usage_error(f"{path} exists, and this command did not write it", "choose another name, or delete it")
