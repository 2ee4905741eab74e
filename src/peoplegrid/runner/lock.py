"""One run at a time in a results folder. The system frees a lock when its holder dies, so none is ever stale.

The run holds `run.lock`, and writes its token to `run.token`. Its jobs share `jobs.lock`, and stop when the token
changes. The token has a file of its own because on SMB a locked file cannot be read through another descriptor.
"""

import os
import secrets
import socket
import time
from pathlib import Path
from typing import IO

from peoplegrid.core.errors import PeoplegridError, ResultsError
from peoplegrid.core.layout import Layout

try:
    import fcntl
except ImportError:
    raise PeoplegridError("The workflow needs Linux or macOS: on Windows, use WSL. Results open here.") from None

PATIENCE = 30  # seconds for the jobs of a killed run to stop


def claim(root: Path, patience: float = PATIENCE) -> tuple[IO[str], str]:
    """Return the lock, which is held until it is closed, and the token for this run's jobs."""
    Layout(root).state.mkdir(parents=True, exist_ok=True)
    file = (Layout(root).state / "run.lock").open("a+")
    try:
        if not _lock(file, fcntl.LOCK_EX):
            raise _busy(root)
        token = f"process {os.getpid()} on {socket.gethostname()}; {secrets.token_hex(8)}"
        (Layout(root).state / "run.token").write_text(token)  # in place, since NFS clients may not see a rename at once
        _wait_for_jobs(root, patience)
    except BaseException:
        file.close()
        raise
    return file, token


def join(root: Path, token: str | None) -> IO[str]:
    """Keep new runs out for as long as the returned file is open.

    Snakemake calls no hook of a module, so a module's job has no token. It needs only that no run holds the folder.
    """
    if token is None:
        Layout(root).state.mkdir(parents=True, exist_ok=True)
        with (Layout(root).state / "run.lock").open("a+") as run:
            if not _lock(run, fcntl.LOCK_SH):
                raise _busy(root)
    file = (Layout(root).state / "jobs.lock").open("a+")
    if not _lock(file, fcntl.LOCK_SH) or token not in (None, holder(root)):
        file.close()
        raise ResultsError("This job belongs to a run that has ended, so it does nothing.")
    return file


def holder(root: Path) -> str:
    """The token of the latest run."""
    try:
        return (Layout(root).state / "run.token").read_text()
    except FileNotFoundError:
        return ""


def _busy(root: Path) -> ResultsError:
    return ResultsError(
        f"Another run is at work in {root} ({holder(root).partition(';')[0] or 'just starting'}). "
        "Wait for it, stop it, or set `output` in the config to another folder."
    )


def _wait_for_jobs(root: Path, patience: float) -> None:
    deadline = time.monotonic() + patience
    with (Layout(root).state / "jobs.lock").open("a+") as jobs:
        while not _lock(jobs, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise ResultsError(f"Jobs of an earlier run are still at work in {root}. Stop them, and run again.")
            time.sleep(0.1)


def _lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise ResultsError(
            f"The file system cannot lock {file.name} ({error.strerror}). Set `output` to a folder on another one."
        ) from error
    return True
