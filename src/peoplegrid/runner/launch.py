"""Running the workflow from Python, with Snakemake's own account of it kept to a log."""

import contextlib
import gc
import importlib.util
import logging
import os
import sys
import textwrap
from pathlib import Path

from peoplegrid.config import Config
from peoplegrid.config.load import GivenConfig, load_config
from peoplegrid.core.cache import make_room_for_snakemake
from peoplegrid.core.errors import ConfigError, PeoplegridError
from peoplegrid.core.layout import Layout
from peoplegrid.core.shipped import WORKFLOW
from peoplegrid.query.verdict import read_verdict, stac_properties
from peoplegrid.runner.forks import COLLECT_AFTER, start_server
from peoplegrid.runner.options import check, only_looks
from peoplegrid.runner.run import STOPPED, Run
from peoplegrid.runner.snakemake_internals import CommandLine, errors_kept, failed_jobs, has_profile

log = logging.getLogger(__name__)

PROFILES = WORKFLOW / "profiles"


def run_workflow(given: GivenConfig, options: list[str]) -> Config:
    """Bring a config's results up to date. `options` are Snakemake's."""
    gc.set_threshold(COLLECT_AFTER)
    make_room_for_snakemake()
    command = _parse(options)
    args, config = command.args, load_config(given, command.overrides)
    is_quiet = not (only_looks(args) or args.verbose or args.printshellcmds)
    with Run(config) as run:
        if not only_looks(args):
            run.claim()
            run.restore_records()
            if args.executor in (None, "local"):
                start_server(run.held)  # it imports while Snakemake plans
        last_published = _published_at(run.layout)
        with run.writing(), errors_kept(is_quiet=is_quiet) as errors:
            run.root.mkdir(parents=True, exist_ok=True)
            with contextlib.chdir(run.root):
                succeeded = command.execute()
        if not succeeded:
            raise PeoplegridError(run.failure() or _account(errors, run))
    if is_quiet and (args.until or args.omit_from):
        log.info("What was built is in %s. A complete run publishes it.", run.layout.build.root)
    elif is_quiet:
        _conclude(run.layout, has_worked=_published_at(run.layout) != last_published)
    return config


def _parse(options: list[str]) -> CommandLine:
    words = [word for one in options for word in (one.split("=", 1) if one.startswith("--profile=") else [one])]
    for index in range(1, len(words)):
        if words[index - 1 : index + 1] == ["--profile", "slurm"] and not has_profile("slurm"):
            words[index] = str(PROFILES / "slurm")
    ours = ["--snakefile", str(WORKFLOW / "Snakefile"), "--workflow-profile", str(PROFILES / "default")]
    try:
        command = CommandLine(ours + words)
    except ValueError as error:
        if "slurm" in str(error) and not importlib.util.find_spec("snakemake_executor_plugin_slurm"):
            raise ConfigError("SLURM needs one more package: pip install snakemake-executor-plugin-slurm") from None
        raise ConfigError(f"The options were refused. `snakemake --help` lists them.\n{error}") from None
    args = command.args
    check(args, command.changed(ours))
    if args.cores is None and args.jobs is None and args.executor in (None, "local"):
        args.cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if args.report:  # Snakemake works in the results folder, which has a report.html of its own
        args.report = Path(args.report).absolute()
    return command


def _published_at(results: Layout) -> int | None:
    """`publish` follows any other work, so a run that leaves this time as it was had nothing to do."""
    return results.published_mark.stat().st_mtime_ns if results.published_mark.exists() else None


def _account(errors: list[logging.LogRecord], run: Run) -> str:
    """What Snakemake said, for a failure that no job explained."""
    if failed := failed_jobs(errors):
        return (
            f"{failed[-1]}\nA job that gives no reason was stopped, or has run out of memory or time. "
            f"The same command carries on from here. Logs are in {run.layout.logs}."
        )
    if run.is_unfinished and len(errors) == 1:  # nothing went wrong before Snakemake's closing error
        return STOPPED
    return "\n".join(dict.fromkeys(error.getMessage() for error in errors)) or "Snakemake gives the reason above."


def _conclude(results: Layout, *, has_worked: bool) -> None:
    """Where the results are, and the total, which is never given without the verdict."""
    if has_worked:
        print(f"The results are in {results.root}. Start with report.html.", file=sys.stderr)
    else:
        log.info("Nothing to do: the results in %s are up to date.", results.root)
    about = stac_properties(results)
    mean, lower, upper = (about.get(f"peoplegrid:total_{name}") for name in ("mean", "q025", "q975"))
    print()
    if mean is not None:
        when = f" on {date}" if (date := about["peoplegrid:date"]) else ""
        print(
            f"Estimate    {mean:,} {about['peoplegrid:counted']}{when}, with a 95% interval of {lower:,} to {upper:,}"
        )
    print("Verdict    ", textwrap.indent(str(read_verdict(results)), " " * 10).lstrip())
