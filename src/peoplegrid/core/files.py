"""Writing so that a file or folder appears under its final name only when it is complete."""

import dataclasses
import errno
import glob
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from peoplegrid.core.errors import ResultsError

NEARLY_FULL = 2**20  # free bytes


def remove(path: Path) -> None:
    """Delete a file or folder if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def full_disk(path: Path, error: BaseException | None = None) -> ResultsError | None:
    """The error to raise if a full disk is why writing at `path` failed.

    GDAL, Stan and Dask do not pass on the system's error number, so their words and the disk itself are asked too.
    """
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    codes = {link.errno for link in chain if isinstance(link, OSError)}
    said = any("No space left on device" in str(link) or "disk is full" in str(link) for link in chain)
    folder = next(place for place in (path.absolute(), *path.absolute().parents) if place.is_dir())
    if said or codes & {errno.ENOSPC, errno.EDQUOT} or shutil.disk_usage(folder).free < NEARLY_FULL:
        return ResultsError(f"The disk is full, at {path} or in the temporary folder. Free some space and run again.")
    return None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix; what is made there replaces `path` on success.

    A path has one writer, so scratch files that a killed writer left are cleared here.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for left in path.parent.glob(f".partial-*-{glob.escape(path.name)}"):
        if left.name.split("-", 2)[2] == path.name:
            remove(left)
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        if scratch.is_dir():
            remove(path)
        scratch.replace(path)
    except OSError as error:
        if full := full_disk(path, error):
            raise full from error
        raise
    finally:
        remove(scratch)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def sha256_of(path: Path) -> str:
    """The hash of a file, or of the files of a folder in order."""
    if path.is_dir():
        return hashlib.sha256("".join(map(sha256_of, sorted(path.iterdir()))).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_array(path: Path, array: np.ndarray) -> None:
    """Write a .npy file through Python's own file object, which reports a full disk by its error number."""
    array = np.asarray(array, order="C")
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.reshape(-1).view(np.uint8).data)


def load_array(path: Path) -> np.ndarray:
    """Map a .npy file. Copy-on-write, so that compiled kernels see the same type as for an array in memory."""
    return np.asarray(np.load(path, mmap_mode="c"))


@dataclasses.dataclass(frozen=True)
class Arrays:
    """Base of dataclasses whose fields are arrays, or other such classes, or None if that is their default.

    They are stored as a folder of .npy files, and mapped when read.
    """

    def arrays(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def take(self, index: np.ndarray | slice) -> Self:
        """Select along the first axis of every field."""
        return type(self)(**{name: array[index] for name, array in self.arrays().items()})

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].arrays()})

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, value in self.arrays().items():
            if isinstance(value, Arrays):
                value.save(folder / name)
            else:
                save_array(folder / f"{name}.npy", value)

    @classmethod
    def load(cls, folder: Path) -> Self:
        found = {}
        for field in dataclasses.fields(cls):
            kind: Any = (get_args(field.type) or [field.type])[0]
            path, read = (f"{field.name}.npy", load_array) if kind is np.ndarray else (field.name, kind.load)
            if field.default is not None or (folder / path).exists():
                found[field.name] = read(folder / path)
        return cls(**found)
