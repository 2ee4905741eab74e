"""All that peoplegrid uses of Snakemake beyond its documented interface, and why there is no other way.

Any release of Snakemake may change these, so pyproject.toml has an upper bound on its version. Raise that bound once
`make test` and `make test-slurm` pass with the newer one.
"""

import contextlib
import io
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Under the working directory, and no option moves it. Without its records Snakemake cannot see a change of params.
STATE = Path(".snakemake")
RECORDS = "metadata"  # the folder of those records, in STATE


class Invocation:
    """How Snakemake was started. A Snakefile can learn that only from the attributes of its `workflow`."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_module: bool = not workflow.modifier.is_main_snakefile()
        self.is_main_process: bool = workflow.is_main_process  # and not a copy that a cluster started
        self.is_dry_run: bool = workflow.output_settings.dryrun
        self.started_in = Path(workflow.rundir)
        self.snakefile_folder = Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).resolve()
        self.config_files = [Path(file) for file in workflow.configfiles]
        self.overrides: dict[str, Any] = workflow.config_settings.config  # those of --config

    @property
    def is_local(self) -> bool:
        """Known only once the Snakefile has been read."""
        return self._workflow.local_exec


class CommandLine:
    """Snakemake's own parser. Its documented API reads neither options nor profiles."""

    def __init__(self, words: list[str]) -> None:
        """Options that Snakemake refuses raise a ValueError with its reason."""
        from snakemake.cli import parse_args, parse_config

        self._parser: ArgumentParser
        self.args: Namespace
        try:
            with contextlib.redirect_stderr(io.StringIO()) as said:  # it names the profiles, or prints all its usage
                self._parser, self.args = parse_args(words)
        except SystemExit as stop:
            if not stop.code:
                raise
            raise ValueError(said.getvalue().strip().split("\n")[-1]) from None
        self.overrides: dict[str, Any] = parse_config(self.args.config)

    def changed(self, from_words: list[str]) -> set[str]:
        """The names of the options that differ from those of other words, without any profile."""
        from snakemake.cli import get_argument_parser

        defaults = get_argument_parser().parse_args(from_words)
        return {name for name, value in vars(self.args).items() if value != getattr(defaults, name)}

    def execute(self) -> bool:
        """Returns whether it succeeded."""
        from snakemake.cli import args_to_api

        return args_to_api(self.args, self._parser)


def has_profile(name: str) -> bool:
    from snakemake.cli import get_profile_dir

    return get_profile_dir(name) is not None


@contextlib.contextmanager
def errors_kept(*, is_quiet: bool) -> Iterator[list[logging.LogRecord]]:
    """Collect the errors that Snakemake logs. If `is_quiet`, only the progress of SLURM's plugin reaches the terminal.

    A logger plugin would have to be a package of its own, and --quiet would also empty Snakemake's log file.
    """
    logger, errors = logging.getLogger("snakemake.logging"), []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record)
        elif is_quiet and record.levelno == logging.INFO and "snakemake_executor_plugin_slurm" in record.pathname:
            logging.getLogger(__name__).info("%s", record.getMessage())  # such as the ids of submitted jobs
        return True

    logger.addFilter(note)
    try:
        with contextlib.redirect_stderr(io.StringIO()) if is_quiet else contextlib.nullcontext():
            yield errors
    finally:
        logger.removeFilter(note)


def failed_jobs(errors: list[logging.LogRecord]) -> list[str]:
    """Each one's rule, with anything that the executor knows, such as that SLURM cancelled it."""
    failed = (vars(error) for error in errors if vars(error).get("event") == "job_error")
    return [f"The rule '{job['rule_name']}' failed. {job['rule_msg'] or ''}".strip() for job in failed]
