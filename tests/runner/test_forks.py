import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from peoplegrid.runner import forks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a fork server")

# The server and the commands import this in place of the real job, and of the libraries.
SITE = """
import os, sys, time, types
import peoplegrid.runner

def main(arguments):
    print(os.getpid(), os.getppid(), os.getcwd(), os.environ["OWN"], *arguments, flush=True)
    time.sleep(float(arguments[0]))
    return 3

job = types.SimpleNamespace(main=main, stop=lambda: os._exit(1))
peoplegrid.runner.job = job
if "-c" in sys.orig_argv:
    from peoplegrid.runner import forks
    forks.MODULES = ("no_such_library", "json")
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SITE)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    server = forks.ForkServer()
    yield server
    server.close()


def command(folder, *arguments):
    """The running command, and the job's process, parent and further words."""
    line = [sys.executable, "-m", forks.__name__, *arguments]
    running = subprocess.Popen(line, cwd=folder, env=os.environ | {"OWN": "é"}, stdout=subprocess.PIPE, text=True)
    with running.stdout:
        job, parent, *words = running.stdout.readline().split()
    return running, int(job), int(parent), words


def has_ended(number):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        try:
            if psutil.Process(number).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


def test_a_forked_job_has_its_commands_folder_environment_output_and_status(server, tmp_path):
    running, _, parent, words = command(tmp_path, "0", "x")
    assert (parent, words, running.wait()) == (server.process.pid, [str(tmp_path), "é", "0", "x"], 3)


def test_a_job_and_its_command_end_together(server, tmp_path):
    running, job, *_ = command(tmp_path, "60")
    running.kill()
    assert running.wait() and has_ended(job)
    running, job, *_ = command(tmp_path, "60")
    os.kill(job, signal.SIGKILL)
    assert running.wait(10) == 1


def test_when_the_run_dies_the_server_leaves_nothing_and_commands_do_their_own_job(server, tmp_path):
    server.process.stdin.close()
    server.process.stdin = None
    assert server.process.wait(10) == 0 and not os.path.exists(server.folder.name)
    running, job, *_ = command(tmp_path, "0")
    assert (job, running.wait()) == (running.pid, 3)
