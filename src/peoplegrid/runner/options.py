"""Which of Snakemake's options the workflow takes. Many of the others would pass old results off as current.

Options are named as Snakemake's parser names them, and count whether they are typed or come from a profile.
"""

import contextlib
import sys
from argparse import Namespace
from pathlib import Path

from peoplegrid.core.errors import ConfigError
from peoplegrid.runner.snakemake_internals import CommandLine

LOOKING = {"dryrun", "lint", "list_rules", "dag", "rulegraph", "report"}  # these build nothing
SUPPORTED = LOOKING | {
    # What is built.
    *("config", "until", "omit_from", "forcerun", "forceall", "keep_going"),
    # Where, and with what.
    *("profile", "executor", "cores", "jobs", "local_cores", "max_threads", "set_threads", "scheduler"),
    *("resources", "default_resources", "set_resources", "retries", "latency_wait"),
    *("max_jobs_per_second", "max_jobs_per_timespan", "max_status_checks_per_second", "seconds_between_status_checks"),
    # What is printed.
    *("printshellcmds", "verbose", "quiet", "nocolor", "show_failed_logs"),
    # Those of the default profile.
    *("nolock", "rerun_incomplete", "rerun_triggers"),
    # Common in a site's profile, and without effect since no rule has an environment of its own.
    *("use_conda", "use_apptainer", "use_envmodules", "software_deployment_method"),
}
WITH_PLAIN_SNAKEMAKE = {"snakefile", "configfile", "targets", "unlock"}
# A workflow that imports peoplegrid chooses its own options, but for those with which a change would go unnoticed.
HIDING_CHANGES = {"touch", "drop_metadata", "cleanup_metadata", "persistence_backend", "ignore_incomplete"}
EXECUTORS = ("local", "slurm")
TRIGGERS = ("mtime", "params", "code")


def check(args: Namespace, given: set[str]) -> None:
    """Refuse the `given` options, but for the supported ones and those of the SLURM plugin."""
    untested = {name for name in given - SUPPORTED if not name.startswith("slurm_")}
    if "configfile" in untested:
        raise ConfigError("--configfile does not apply: the config is the first argument.")
    if "targets" in untested:
        raise ConfigError(f"'{min(args.targets)}' is not an option. To stop after a rule, use --until.")
    if untested:
        raise _refusal(untested, "peoplegrid is not tested with")
    if args.executor not in (None, *EXECUTORS):
        raise ConfigError(f"peoplegrid is not tested with --executor {args.executor}. Use {' or '.join(EXECUTORS)}.")
    if any(isinstance(given, int) and given < 1 for given in (args.cores, args.jobs)):
        raise ConfigError("Without cores or jobs the run would never start. Give 1 or more.")
    _check_triggers(args)


def check_command_line(folder: Path, is_module: bool) -> None:
    """Check the options of a `snakemake` command that was started in `folder`, if that is what this process is."""
    if "snakemake" not in Path(sys.argv[0]).parts[-2:]:
        return
    with contextlib.chdir(folder):
        command = CommandLine(sys.argv[1:])
    args, given = command.args, command.changed([])
    if is_module:
        if hiding := given & HIDING_CHANGES:
            raise _refusal(hiding, "Old results of peoplegrid could pass for current with")
        _check_triggers(args)
    elif args.report and Path(args.report) in (Path("report.html"), Path("methods.html")):
        raise ConfigError(
            f"That would overwrite {Path(args.report)} in the results. Give --report another file's name."
        )
    else:
        check(args, given - WITH_PLAIN_SNAKEMAKE)


def only_looks(args: Namespace) -> bool:
    return any(getattr(args, name) for name in LOOKING)


def _check_triggers(args: Namespace) -> None:
    if not {trigger.name.lower() for trigger in args.rerun_triggers}.issuperset(TRIGGERS):
        raise ConfigError(f"--rerun-triggers must include {', '.join(TRIGGERS)}, or a change would go unnoticed.")


def _refusal(names: set[str], reason: str) -> ConfigError:
    options = ", ".join(f"--{name.replace('_', '-')}" for name in sorted(names))
    return ConfigError(
        f"{reason} {options}. Remove {'it' if len(names) == 1 else 'them'} from the command or from your Snakemake "
        "profile. docs/guide/running.md describes the options that work."
    )
