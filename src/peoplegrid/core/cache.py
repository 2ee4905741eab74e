"""The user's cache: where it is, and how its entries are named and written."""

import functools
import getpass
import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

_HOME_CACHE = "PEOPLEGRID_HOME_CACHE"  # of the environment; where the cache was before a run moved XDG_CACHE_HOME


def user_cache(*names: str) -> Path:
    """A place in the user's cache folder, which XDG_CACHE_HOME moves on Linux.

    If it neither exists nor can be made, as in many containers, the place is in a temporary folder instead.
    """
    home = _home_cache()
    if home and (os.path.exists(home.joinpath(*names)) or _can_write(home)):
        return home.joinpath(*names)
    return _temporary_cache().joinpath(*names)


def entry(kind: str, *identity: object) -> Path:
    """The folder for one download or unpacked archive. Its name is a hash, so that it gives no credentials away.

    Data can be far larger than a home folder allows, so PEOPLEGRID_CACHE moves these entries alone.
    """
    name, root = hashlib.sha256(repr(identity).encode()).hexdigest()[:24], os.environ.get("PEOPLEGRID_CACHE")
    return Path(root, kind, name).absolute() if root else user_cache(kind, name)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the one writer of an entry."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        yield


def place_library_caches() -> None:
    """Without a writable home, give a folder to Numba, Matplotlib and the installer of CmdStan."""
    if (home := _home_cache()) and _can_write(home):
        return
    os.environ.setdefault("NUMBA_CACHE_DIR", str(_temporary_cache() / "numba"))
    os.environ.setdefault("MPLCONFIGDIR", str(_temporary_cache() / "matplotlib"))
    os.environ.setdefault("RATTLER_CACHE_DIR", str(_temporary_cache() / "rattler"))
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


def make_room_for_snakemake() -> None:
    """Snakemake needs a writable cache, a home and a user's name, and a container may give it none of them."""
    home = _home_cache()
    if not (home and _can_write(home.with_name("snakemake"))):
        os.environ[_HOME_CACHE] = str(home or "")  # it may hold CmdStan and compiled models, and stays in use
        os.environ["XDG_CACHE_HOME"] = str(_temporary_cache())
    if os.path.expanduser("~") == "~":
        os.environ["HOME"] = str(_temporary_cache())
    try:
        getpass.getuser()
    except (KeyError, OSError):
        os.environ["USER"] = str(os.getuid())


def _home_cache() -> Path | None:
    """None for a user who has no home, for whom platformdirs raises or leaves `~` in the path."""
    moved_from = os.environ.get(_HOME_CACHE)
    try:
        path = platformdirs.user_cache_path("peoplegrid") if moved_from is None else Path(moved_from)
    except RuntimeError:
        return None
    return path if path.is_absolute() else None


def _can_write(folder: Path) -> bool:
    nearest = next(filter(os.path.exists, [folder, *folder.parents]))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


@functools.cache
def _temporary_cache() -> Path:
    """The same folder for each of a user's commands. Code is loaded from it, so it must be theirs alone."""
    folder = Path(tempfile.gettempdir(), f"peoplegrid-cache-{os.getuid()}")
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    is_private = found.st_uid == os.getuid() and stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077
    return folder if is_private else Path(tempfile.mkdtemp(prefix="peoplegrid-cache-"))
