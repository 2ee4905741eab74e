"""Calling a function in a process of its own, for a script or a notebook.

The work of a command changes the working directory, the environment, logging and signal handlers. Snakemake starts an
event loop, which a notebook already has, and Dask's workers would import a script again.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from peoplegrid.cli import explained
from peoplegrid.core.console import show_messages
from peoplegrid.core.errors import PeoplegridError
from peoplegrid.core.redaction import redact

Value = TypeVar("Value")
PATIENCE = 30  # seconds for an interrupted child to tidy up


def in_child(function: Callable[..., Value], *arguments: Any) -> Value:
    """Return its value or raise its PeoplegridError. What it prints goes to `sys.stderr` as it comes.

    The arguments may hold credentials, so they go through a pipe. The value goes through a file, and must hold none.
    """
    with tempfile.TemporaryDirectory(prefix="peoplegrid-") as folder:
        outcome = Path(folder, "outcome")
        status = _wait_for(pickle.dumps((function, arguments, outcome)))
        if not outcome.exists():
            raise RuntimeError(f"peoplegrid's process ended with status {status}. Any reason is printed above.")
        value = pickle.loads(outcome.read_bytes())
    if isinstance(value, PeoplegridError):
        raise value
    return value


def _wait_for(call: bytes) -> int:
    with subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"},
        start_new_session=True,  # so that one signal reaches it and all its jobs, and nothing else
    ) as child:
        assert child.stdin and child.stdout
        try:
            child.stdin.write(call)
            child.stdin.flush()
            for line in child.stdout:
                print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)
        except BaseException:
            _stop(child)
            raise
    return child.returncode


def _stop(child: "subprocess.Popen[bytes]") -> None:
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=PATIENCE)  # this closes its input
    finally:
        if child.poll() is None:  # out of patience, or interrupted again
            os.killpg(child.pid, signal.SIGKILL)


def _stop_with_caller() -> None:
    """Standard input ends when the caller is interrupted or dies. This then does what Ctrl-C does in a terminal."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGINT)


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # the caller may ignore it, and that is inherited
    function, arguments, outcome = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_with_caller, daemon=True).start()
    show_messages()
    try:
        with explained():
            value = function(*arguments)
    except PeoplegridError as error:
        value = type(error)(redact(str(error)))
    outcome.write_bytes(pickle.dumps(value))


if __name__ == "__main__":
    main()
