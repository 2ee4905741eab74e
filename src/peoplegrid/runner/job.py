"""What every rule runs: one task, with its log, its record and a clear message if it fails."""

import argparse
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from peoplegrid.config import Config
from peoplegrid.config.sources import sources
from peoplegrid.core.console import Redacted, show_messages
from peoplegrid.core.errors import InputError, PeoplegridError
from peoplegrid.core.files import read_json
from peoplegrid.core.findings import some
from peoplegrid.core.layout import Layout
from peoplegrid.prepare.pull import versions
from peoplegrid.report.manifest import hash_source
from peoplegrid.runner import failures, lock, publishing, records
from peoplegrid.runner.handoff import Handoff
from peoplegrid.runner.tasks import TASKS
from peoplegrid.runner.timings import Meter

_INTERVAL = 0.25  # seconds between looks at the memory and at the run
_READINGS = 2  # of inputs that change while they are read


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("variable", help="of the environment, that holds the run")
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("threads", type=int)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--output", type=Path, nargs="+", required=True)
    parser.add_argument("--reads", nargs="*", default=[], help="the config keys of the files that the task reads")
    parser.add_argument("--with", dest="wildcards", nargs=argparse.REMAINDER, default=[], help="name=value")
    args = parser.parse_args(arguments)
    try:
        run = Handoff.receive(args.variable)
        held = lock.join(run.root, run.token)
    except PeoplegridError as error:
        print(error, file=sys.stderr)
        return 1
    failure = failures.folder(run.root) / args.log.stem
    if run.token and failure.exists():
        return 1  # a cluster's retry, which would only repeat the mistake
    with held:
        try:
            _work(run, args)
        except KeyboardInterrupt:
            return 130
        except Exception as error:
            logging.getLogger().exception("The job failed.")
            message = failures.explain(error, run.root, args.log.absolute())
            if not run.token:  # a module has no hook that could print it at the end
                print(f"Error: {message}", file=sys.stderr)
            elif run.is_local or isinstance(error, PeoplegridError):
                with suppress(OSError):  # on a full disk the run works the cause out for itself
                    failure.write_text(message, encoding="utf-8")
            return 1
    return 0


def _work(run: Handoff, args: argparse.Namespace) -> None:
    task, build = TASKS[args.task], Layout(run.root).build
    wildcards = dict(pair.split("=", 1) for pair in args.wildcards)
    meter = Meter(task.stage)
    threading.Thread(target=_watch, args=(run, meter), daemon=True).start()
    _start_log(args.log)
    if args.task == "fit_fold":  # many run at once, and their progress would be unreadable
        os.environ["TQDM_DISABLE"] = "1"
    seen = [] if args.task in ("pull", "check") else read_json(build.warnings)
    show_messages(logging.ERROR if args.task == "fit_fold" else logging.INFO, seen)
    if task.title:
        minutes, seconds = divmod(round(time.time() - run.started), 60)
        print(f"[{minutes:2}:{seconds:02}] {task.title.format(**wildcards)}", file=sys.stderr)
    os.environ.setdefault("GDAL_NUM_THREADS", str(args.threads))

    inputs = _reading(run.config, args.reads, lambda: task.call(run.config, build, args.threads, **wildcards))
    if task.stage:
        records.save(build, args.log.stem, args.output, meter.read(), inputs)
    if args.task == "report":
        records.write_timings_csv(build)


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


def _watch(run: Handoff, meter: Meter) -> None:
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
