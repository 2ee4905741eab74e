"""The library call behind each rule. Each imports only what it needs, since every job is a new process."""

import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from peoplegrid.config import Config
from peoplegrid.config.root import unmapped_layers
from peoplegrid.core.code import code_digest, imported_by
from peoplegrid.core.files import remove, write_json
from peoplegrid.core.findings import some
from peoplegrid.core.layout import Layout
from peoplegrid.runner import publishing, records

log = logging.getLogger(__name__)


class RulePaths(Layout):
    """Only the paths that a rule names, so that its job cannot use a file of which Snakemake does not know."""

    def __init__(self, paths: dict[str, str]) -> None:
        vars(self).update({name: Path(path).absolute() for name, path in paths.items()})

    def __getattr__(self, name: str) -> Path:
        raise AttributeError(f"The rule has no input, output or folder with the name `{name}`.")


class Task(NamedTuple):
    stage: str  # in timings.csv, if it counts there
    title: str  # may name the rule's wildcards
    call: Callable[..., None]  # takes the config, the rule's paths, the threads and the wildcards

    def digest(self) -> str:
        """Of the call's own source, of the modules that it imports, and of those that it takes from this file's top."""
        source = inspect.getsource(self.call)
        used = map(inspect.getmodule, inspect.getclosurevars(self.call).globals.values())
        return code_digest(imported_by(source) | {module.__name__ for module in used if module}, source)


TASKS: dict[str, Task] = {}


def _task(rule: str, stage: str, title: str) -> Callable[[Callable[..., None]], None]:
    return lambda call: TASKS.update({rule: Task(stage, title, call)})


@_task("pull", "", "")
def _pull(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.prepare.pull import pull_all

    pull_all(config)


@_task("demo", "", "")
def _demo(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.demo.recipe import Island, generate

    generate(paths.demo, Island())


@_task("check", "check", "")
def _check(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.runner.check import check

    publishing.refuse_to_overwrite(config)
    findings = check(config, prepares_next=True)
    for warning in findings.warnings:
        log.warning("%s", warning)
    findings.raise_errors()
    if unmapped := unmapped_layers(config):
        log.info("There will be no map and no zone totals, since these layers have no `path`: %s.", some(unmapped))
    publishing.prune(config)
    write_json(paths.warnings, findings.warnings)


@_task("compile", "compile", "")
def _compile(config: Config, paths: RulePaths, threads: int, model: str) -> None:
    from peoplegrid.model.stan.toolchain import executable

    executable(config.program(model))


@_task("prepare", "prepare", "Bringing the inputs onto one grid")
def _prepare(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.prepare.stage import prepare

    prepare(config, paths, threads)


@_task("fit", "sample", "Fitting the model")
def _fit(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.model.fit import fit

    fit(config, paths, threads)


@_task("fit_age_sex", "age_sex", "Fitting shares of age and sex")
def _fit_age_sex(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.age_sex.stage import fit_age_sex

    fit_age_sex(config, paths, threads)


@_task("fit_households", "households", "Fitting household size")
def _fit_households(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.households.stage import write_households

    write_households(config, paths)


@_task("plan", "predict", "Applying the fit to the settled cells")
def _plan(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.predict.plan import plan

    remove(paths.tiles)
    plan(config, paths, threads)


@_task("predict", "predict", "Predicting tiles, batch {batch} of {batches}")
def _predict(config: Config, paths: RulePaths, threads: int, batch: str, batches: str) -> None:
    from peoplegrid.predict.tiles import predict_batch

    predict_batch(config, paths, int(batch) - 1, int(batches), threads)


@_task("assemble", "predict", "Writing the rasters and the store")
def _assemble(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.predict.assemble import assemble

    assemble(config, paths, threads)


@_task("aggregate", "aggregate", "Totalling the zones '{key}'")
def _aggregate(config: Config, paths: RulePaths, threads: int, key: str) -> None:
    from peoplegrid.query.stage import write_zones
    from peoplegrid.report.checks import judge
    from peoplegrid.report.facts import Facts

    build = Layout(paths.root, paths.work)
    write_zones(config, build, key, threads, judge(Facts.of_run(config, build)))


@_task("fit_fold", "validate", "Validating the model '{variant}', batch {batch} of {batches}")
def _fit_fold(config: Config, paths: RulePaths, threads: int, variant: str, batch: str, batches: str) -> None:
    from peoplegrid.validate.folds import run_batch

    run_batch(config, paths, variant, int(batch) - 1, int(batches), threads)


@_task("score", "validate", "Scoring the held-out predictions")
def _score(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.validate.stage import write_tables

    write_tables(config, paths)


@_task("fit_variants", "sample", "Fitting the variant '{variant}'")
def _fit_variants(config: Config, paths: RulePaths, threads: int, variant: str) -> None:
    from peoplegrid.validate.variants import fit_variant

    fit_variant(config, paths, variant, threads)


@_task("compare_variants", "validate", "Comparing the variants' totals")
def _compare_variants(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.report.sensitivity import write_sensitivity

    write_sensitivity(config, paths, threads)


@_task("report", "report", "Writing the report")
def _report(config: Config, paths: RulePaths, threads: int) -> None:
    from peoplegrid.report.manifest import write_manifest
    from peoplegrid.report.page import write_report

    publishing.prune(config)
    records.write_timings(paths.records, paths.timings)  # for the report to list; this job's time is added later
    build = Layout(paths.root, paths.work)
    write_manifest(config, build, records.inputs_read(paths.records))
    write_report(config, build)


@_task("publish", "", "")
def _publish(config: Config, paths: RulePaths, threads: int) -> None:
    publishing.publish(config)
