"""Running the workflow from Python, with Snakemake's own account of it kept to a log."""

import contextlib
import gc
import importlib.util
import io
import logging
import os
import re
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from peoplegrid.config import Config
from peoplegrid.config.load import load_config
from peoplegrid.core.cache import make_room_for_snakemake
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.errors import ConfigError, PeoplegridError
from peoplegrid.core.layout import Layout
from peoplegrid.core.shipped import WORKFLOW
from peoplegrid.query.verdict import read_verdict, stac_properties
from peoplegrid.runner.options import check, only_looks

if TYPE_CHECKING:
    from peoplegrid.runner.run import Run

log = logging.getLogger(__name__)

PROFILES = WORKFLOW / "profiles"
_STOPPED = re.compile("on user request|Will exit after finishing|SIGINT")


def run_workflow(path: Path, options: list[str]) -> Config:
    """Bring a config's results up to date. `options` are Snakemake's."""
    try:
        import fcntl  # noqa: F401
    except ImportError:
        raise PeoplegridError("The workflow needs Linux or macOS: on Windows, use WSL. Results open here.") from None
    from peoplegrid.runner.forks import COLLECT_AFTER
    from peoplegrid.runner.run import Run

    gc.set_threshold(COLLECT_AFTER)
    make_room_for_snakemake()
    parser, args = _parse(options)
    config = load_config(path, _overrides(args))
    with Run(config) as run:
        if not only_looks(args):
            run.claim()
            run.restore_records()
            if args.executor in (None, "local"):
                run.start_fork_server()  # it imports while Snakemake plans
        _execute(run, parser, args, is_quiet=not (only_looks(args) or args.verbose or args.printshellcmds))
    return config


def _parse(options: list[str]) -> tuple[Any, Any]:
    from snakemake.cli import get_argument_parser, get_profile_dir, parse_args

    options = [
        word for option in options for word in (option.split("=", 1) if option[:10] == "--profile=" else [option])
    ]
    for index in range(1, len(options)):
        if options[index - 1 : index + 1] == ["--profile", "slurm"] and get_profile_dir("slurm") is None:
            options[index] = str(PROFILES / "slurm")
    ours = ["--snakefile", str(WORKFLOW / "Snakefile"), "--workflow-profile", str(PROFILES / "default")]
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            parser, args = parse_args(ours + options)
    except SystemExit as stop:
        if not stop.code:
            raise
        reason = re.split("[Ee]rror: ", said.getvalue())[-1].strip()
        if "slurm" in reason and not importlib.util.find_spec("snakemake_executor_plugin_slurm"):
            raise ConfigError("SLURM needs one more package: pip install snakemake-executor-plugin-slurm") from None
        raise ConfigError(f"Snakemake refused the options: {reason}\n`snakemake --help` lists them.") from None
    check(args, defaults=get_argument_parser().parse_args(ours))
    if args.cores is None and args.jobs is None and args.executor in (None, "local"):
        args.cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if args.report:  # Snakemake works in the results folder, which has a report.html of its own
        args.report = Path(args.report).absolute()
    return parser, args


def _overrides(args: Any) -> dict[str, Any]:
    from snakemake.cli import parse_config

    try:
        return parse_config(args.config)
    except ValueError as error:
        raise ConfigError(f"--config takes key=value: {error}") from None


def _execute(run: "Run", parser: Any, args: Any, is_quiet: bool) -> None:
    from snakemake.cli import args_to_api
    from snakemake.logging import logger

    errors: list[str] = []

    def divert(record: logging.LogRecord) -> bool:
        """Keep Snakemake's errors for later. On a cluster, the ids of submitted jobs are worth seeing."""
        message = record.getMessage()
        if record.levelno >= logging.ERROR or _STOPPED.search(message):
            errors.append(f"{message} {getattr(record, 'rule_msg', None) or ''}".strip())
        return "has been submitted" in message

    def quieten(record: logging.LogRecord) -> bool:
        # Snakemake replaces its handlers as it starts, so they are found when a message passes.
        for handler in logger.handlers:
            if is_quiet and not isinstance(handler, logging.FileHandler):
                handler.addFilter(divert)
        return True

    logger.addFilter(quieten)
    try:
        run.root.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(run.root):
            succeeded = args_to_api(args, parser)
    except OSError:
        with run.writing():
            raise
    finally:
        logger.removeFilter(quieten)
    if not succeeded and any(map(_STOPPED.search, errors)):
        raise PeoplegridError("The run was stopped. The same command carries on from here.")
    if not succeeded:
        raise PeoplegridError(run.failure() or _account(errors, run) or "Snakemake gives the reason above.")
    if not is_quiet:
        return
    if args.until or args.omit_from or not (run.root / "report.html").exists():
        log.info("What was built is in %s. A complete run publishes it.", run.layout.build.root)
        return
    if run.has_worked:
        print(f"The results are in {run.root}. Start with report.html.", file=sys.stderr)
    else:
        log.info("Nothing to do: the results in %s are up to date.", run.root)
    _conclude(run.root)


def _conclude(root: Path) -> None:
    """The total, which is never given without the verdict."""
    about = stac_properties(Layout(root))
    mean, lower, upper = (about.get(f"peoplegrid:total_{name}") for name in ("mean", "q025", "q975"))
    print()
    if mean is not None:
        counted = about.get("peoplegrid:counted", PEOPLE)
        when = f" on {date}" if (date := about.get("peoplegrid:date")) else ""
        print(f"Estimate    {mean:,} {counted}{when}, with a 95% interval of {lower:,} to {upper:,}")
    print("Verdict    ", textwrap.indent(str(read_verdict(Layout(root))), " " * 10).lstrip())


def _account(errors: list[str], run: "Run") -> str:
    """What Snakemake said, for a failure that no job explained."""
    said = [error for error in errors if not re.search("At least one job|Exiting because|CalledProcessError", error)]
    if failed := [error for error in said if error.startswith("Error in rule")]:
        return (
            f"{failed[-1]}\nA job that gives no reason has often run out of memory or time. "
            f"The same command carries on from here. Logs are in {run.layout.logs}."
        )
    return "\n".join(dict.fromkeys(said))
