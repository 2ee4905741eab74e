"""`peoplegrid check`"""

import argparse
import logging
import textwrap
from pathlib import Path

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file, as `peoplegrid init` writes")


def run(args: argparse.Namespace) -> int:
    from peoplegrid.config.load import load_config
    from peoplegrid.core.findings import Findings
    from peoplegrid.prepare.pull import pull_all
    from peoplegrid.runner.check import check

    config, pulling = load_config(args.config), Findings()
    with pulling.collect():
        pull_all(config)
    findings = check(config)
    errors = list(dict.fromkeys(pulling.errors + findings.errors))
    for topic, figures in findings.read.items():
        print(
            textwrap.fill(f"{topic:<9} {figures}", 120, subsequent_indent=" " * 10, break_on_hyphens=False), flush=True
        )
    for warning in findings.warnings:
        log.warning("%s", warning)
    for error in errors:
        log.error("%s", error)
    verdict = "Mend the errors, and check again." if errors else "The inputs can be used."
    print(f"Errors: {len(errors)}. Warnings: {len(findings.warnings)}. {verdict}")
    return 1 if errors else 0
