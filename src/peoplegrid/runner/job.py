"""What every rule runs: one task, with its log, its record and a clear message if it fails."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import psutil

from peoplegrid.config import Config
from peoplegrid.config.sources import sources
from peoplegrid.core.console import Redacted, show_messages
from peoplegrid.core.errors import InputError, PeoplegridError
from peoplegrid.core.files import full_disk, read_json
from peoplegrid.core.findings import some
from peoplegrid.core.redaction import redact
from peoplegrid.prepare.pull import versions
from peoplegrid.report.manifest import hash_source
from peoplegrid.runner import lock, publishing, records
from peoplegrid.runner.run import STOPPED, Run
from peoplegrid.runner.tasks import TASKS, RulePaths

_INTERVAL = 0.25  # seconds between looks at the memory and at the run
_READINGS = 2  # of inputs that change while they are read


@dataclass(frozen=True)
class Job:
    """What a rule tells its job, as `Flow.params` gives it."""

    paths: dict[str, str]  # the rule's named inputs, outputs and folders
    made: str  # its first output
    reads: list[str]  # the config keys of the user's files that it depends on
    arguments: dict[str, str]  # its wildcards


def main(arguments: list[str]) -> int:
    """`arguments` are those of `Flow.command`."""
    variable, task, threads, log, job = arguments
    try:
        run = Run.receive(variable)
        held = lock.join(run.root, run.token)
    except PeoplegridError as error:
        print(error, file=sys.stderr)
        return 1
    failure = run.failures / Path(log).stem
    if run.token and failure.exists():
        return 1  # a cluster's retry, which would only repeat the mistake
    with held:
        try:
            _start_log(Path(log))
            _work(run, task, int(threads), Job(**json.loads(job)))
        except (Exception, KeyboardInterrupt) as error:
            logging.getLogger().exception("The job failed.")
            message = redact(_explain(error, run.root, Path(log).absolute()))
            if not run.token:  # a module has no hook that could print it at the end
                print(f"Error: {message}", file=sys.stderr)
            elif run.is_local or isinstance(error, PeoplegridError):
                with suppress(OSError):  # on a full disk the run works the cause out for itself
                    failure.write_text(message, encoding="utf-8")
            return 1
    return 0


def _work(run: Run, name: str, threads: int, job: Job) -> None:
    task, paths, meter = TASKS[name], RulePaths(job.paths), records.Meter()
    threading.Thread(target=_watch, args=(run, meter), daemon=True).start()
    if name == "fit_fold":  # many run at once, and their progress would be unreadable
        os.environ["TQDM_DISABLE"] = "1"
    seen = [] if name in ("pull", "demo", "check") else read_json(paths.warnings)
    show_messages(logging.ERROR if name == "fit_fold" else logging.INFO, seen)
    if task.title:
        minutes, seconds = divmod(round(time.time() - run.started), 60)
        print(f"[{minutes:2}:{seconds:02}] {task.title.format(**job.arguments)}", file=sys.stderr)
    os.environ.setdefault("GDAL_NUM_THREADS", str(threads))

    reads = [] if name in ("check", "report") else job.reads  # they follow every file, but no result is made of theirs
    inputs = _reading(run.config, reads, lambda: task.call(run.config, paths, threads, **job.arguments))
    if task.stage:
        records.save(paths.record, Path(job.made), meter.read(task.stage), inputs)
    if name == "report":
        records.write_timings(paths.records, paths.timings)


def _explain(error: BaseException, root: Path, log: Path) -> str:
    if isinstance(error, PeoplegridError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return STOPPED
    if isinstance(error, MemoryError):
        return f"The job '{log.stem}' ran out of memory. Run again with fewer cores, or with more memory."
    unexpected = f"The job '{log.stem}' failed unexpectedly ({type(error).__name__}: {error}). Details are in {log}."
    return str(full_disk(root, error) or unexpected)


def _reading(config: Config, keys: list[str], call: Callable[[], None]) -> records.Inputs:
    """Do the work, and hash the files that it read. If one changed meanwhile, the hash is not that of what was read."""
    read = {key: source for key, source in sources(config) if key in keys}
    for _ in range(_READINGS):
        before = versions(read)
        call()
        inputs = {key: hash_source(source) for key, source in read.items()}
        changed = {path for path, _ in before.items() ^ versions(read).items()}
        if not changed:
            return inputs
    raise InputError(f"{some(sorted(changed))} changed while it was being read. Finish editing it, and run again.")


def _start_log(path: Path) -> None:
    """Our own messages reach the terminal and the log. Those of libraries, and their warnings, only the log."""
    handler = logging.FileHandler(path, "w", encoding="utf-8")
    handler.setFormatter(Redacted("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.captureWarnings(True)
    logging.raiseExceptions = False


def _watch(run: Run, meter: records.Meter) -> None:
    """Measure memory, and stop as soon as the run is gone."""
    me = psutil.Process()
    is_child = run.is_local or run.parent in _ancestors(me)
    while run.token in (None, lock.holder(run.root)) and (not is_child or run.parent in _ancestors(me)):
        meter.sample()
        time.sleep(_INTERVAL)
    stop()


def stop() -> NoReturn:
    """End this job and its children at once, but never in the middle of swapping the results."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    with publishing.SWAPPING:
        os._exit(1)


def _ancestors(process: psutil.Process) -> list[int]:
    try:
        return [parent.pid for parent in process.parents()]
    except psutil.NoSuchProcess:
        return []
