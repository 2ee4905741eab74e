"""`peoplegrid check`"""

import argparse
import logging
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from peoplegrid.core.findings import Findings
from peoplegrid.core.redaction import redact

if TYPE_CHECKING:
    from peoplegrid.config.load import GivenConfig

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file, as `peoplegrid init` writes")


def run(args: argparse.Namespace) -> int:
    findings = _findings(args.config)
    for error in findings.errors:
        log.error("%s", error)
    verdict = "Mend the errors, and check again." if findings.errors else "The inputs can be used."
    print(f"Errors: {len(findings.errors)}. Warnings: {len(findings.warnings)}. {verdict}")
    return 1 if findings.errors else 0


def usable_inputs(config: "GivenConfig") -> Findings:
    """The findings of inputs without errors, in words that hold no credentials."""
    findings = _findings(config)
    findings.raise_errors()
    return Findings(
        warnings=list(map(redact, findings.warnings)),
        read={topic: redact(figures) for topic, figures in findings.read.items()},
    )


def _findings(given: "GivenConfig") -> Findings:
    """What was read and the warnings are shown too."""
    from peoplegrid.config.load import load_config
    from peoplegrid.prepare.pull import pull_all
    from peoplegrid.runner.check import check

    config, pulling = load_config(given), Findings()
    with pulling.collect():
        pull_all(config)
    findings = check(config)
    # A file that could not be fetched fails again when it is read.
    findings.errors = pulling.errors + [error for error in findings.errors if error not in "\n".join(pulling.errors)]
    for topic, figures in findings.read.items():
        print(
            textwrap.fill(f"{topic:<9} {figures}", 120, subsequent_indent=" " * 10, break_on_hyphens=False), flush=True
        )
    for warning in findings.warnings:
        log.warning("%s", warning)
    return findings
