"""Starting a local run's jobs without importing the libraries anew, which takes longer than most jobs of a small map.

The run keeps one server process that has imported them. A rule's command hands its arguments, environment and standard
streams to the server, which forks a process to do the job, and waits for that process's exit status. Where there is no
server, as on a cluster, the command does the job itself.
"""

import atexit
import gc
import importlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from peoplegrid.core.threads import ONE_BLAS_THREAD

VARIABLE = "PEOPLEGRID_FORK_SERVER"  # of the environment; it holds the path of the server's socket
# In the order in which jobs need them. The server forks between two imports, so the first job does not wait for all.
MODULES = (
    "peoplegrid.runner.job",
    "peoplegrid.runner.check",
    "peoplegrid.prepare.stage",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "peoplegrid.runner.numba_start",
    "peoplegrid.model.fit",
    "peoplegrid.validate.stage",
    "arviz_stats.base",
    "xarray",
    "peoplegrid.predict.plan",
    "peoplegrid.predict.assemble",
    "dask.threaded",
    "peoplegrid.query.stage",
    "peoplegrid.report.page",
)
STREAMS = (0, 1, 2)
COLLECT_AFTER = 50_000  # new objects; imports make many, and almost no garbage


class ForkServer:
    """A server for the commands that this process starts. It stops when this is closed, or when this process dies."""

    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="peoplegrid-")  # only this user can enter it, and so connect
        address = str(Path(self.folder.name, "jobs"))
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as forks; forks.serve({listener.fileno()})"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                env=os.environ | ONE_BLAS_THREAD,
            )
        os.environ[VARIABLE] = address

    def close(self) -> None:
        os.environ.pop(VARIABLE, None)
        self.process.terminate()
        self.process.communicate()
        self.folder.cleanup()


def start_server(held: ExitStack) -> None:
    """If there can be one. It lasts as long as `held`."""
    if sys.platform == "linux":  # on macOS, system libraries are not safe after a fork
        with suppress(OSError):  # a socket's path may be too long
            held.callback(ForkServer().close)


def serve(descriptor: int) -> None:
    """Import while no job waits. Standard input ends when the run does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # libraries remove their temporary files on the way out
    listener, pending = socket.socket(fileno=descriptor), list(MODULES)
    atexit.register(shutil.rmtree, Path(listener.getsockname()).parent, ignore_errors=True)
    atexit.register(gc.freeze)
    gc.set_threshold(COLLECT_AFTER)
    jobs: list[int] = []
    while True:
        ready = select.select([sys.stdin, listener], [], [], 0 if pending else None)[0]
        if sys.stdin in ready:
            return
        if not ready:
            with suppress(Exception):  # the job that needs a broken library reports it
                importlib.import_module(pending.pop(0))
            continue
        with listener.accept()[0] as connection:
            if (child := os.fork()) == 0:
                listener.close()
                _do_job(connection)
        jobs = [job for job in [*jobs, child] if os.waitpid(job, os.WNOHANG)[0] == 0]


def _do_job(connection: socket.socket) -> NoReturn:
    """Take the place of the command at the other end, and stop if that command is killed."""
    status = 1
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for theirs, own in zip(socket.recv_fds(connection, 1, len(STREAMS))[1], STREAMS, strict=True):
            os.dup2(theirs, own)
            os.close(theirs)
        arguments, folder, environment = json.loads(connection.makefile().readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        tempfile.tempdir = None  # Snakemake gives each job its TMPDIR
        gc.freeze()
        from peoplegrid.runner import job

        def stop_with_command() -> None:
            with suppress(OSError):
                connection.recv(1)
            job.stop()

        threading.Thread(target=stop_with_command, daemon=True).start()
        status = job.main(arguments)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            connection.sendall(bytes([status]))
        os._exit(status)


def run_job(arguments: list[str]) -> int:
    """A rule's command."""
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(os.environ.get(VARIABLE, "")) == 0:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the job gets Ctrl-C too, and is left to tidy up
            with suppress(OSError):
                socket.send_fds(connection, [b"\0"], STREAMS)
                connection.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
                if status := connection.recv(1):
                    return status[0]
            return 1  # it was killed, as for lack of memory
    gc.set_threshold(COLLECT_AFTER)
    from peoplegrid.runner import job

    exit_status = job.main(arguments)
    gc.freeze()  # nothing needs collecting on the way out
    return exit_status


if __name__ == "__main__":
    sys.exit(run_job(sys.argv[1:]))
