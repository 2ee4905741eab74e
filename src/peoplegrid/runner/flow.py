"""What the Snakefile needs: the typed config, each rule's params and command, and the hooks of a run."""

import hashlib
import json
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from peoplegrid.config import Config
from peoplegrid.config.load import load_config
from peoplegrid.config.root import unmapped_layers
from peoplegrid.config.sources import is_url, sources
from peoplegrid.core.console import show_messages
from peoplegrid.core.errors import ConfigError, PeoplegridError
from peoplegrid.core.files import remove
from peoplegrid.core.findings import some
from peoplegrid.core.layout import Layout
from peoplegrid.core.redaction import redact
from peoplegrid.core.threads import ONE_BLAS_THREAD
from peoplegrid.io.locate import split
from peoplegrid.model.stan.toolchain import executable, source
from peoplegrid.prepare.pull import local_files, versions
from peoplegrid.runner import lock, options
from peoplegrid.runner.forks import start_server
from peoplegrid.runner.run import TRACKED, Run
from peoplegrid.runner.snakemake_internals import STATE, Invocation
from peoplegrid.runner.tasks import TASKS

log = logging.getLogger(__name__)

# The config values that a rule depends on, under their keys in the config, or a function from its wildcards to them.
Slice = dict[str, Any] | Callable[[Any], dict[str, Any]]


class Flow:
    """Made in the main process, and again in each copy of Snakemake that a cluster starts. It writes nothing."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self.snakemake = Invocation(workflow)
        self.is_module = self.snakemake.is_module
        # A workflow may import peoplegrid several times, each with its own results folder.
        root = Path(str(config.get("output", "results"))).expanduser() if self.is_module else Path()
        self.results = Layout(root)
        self.variable = f"PEOPLEGRID_RUN_{_digest(str(root).encode())}"
        self.tracked = STATE / TRACKED / f"tracked-{_digest(str(root).encode())}"
        self.demo: Path | None = None  # the checkout's demo, if it is wanted and has yet to be generated
        with _clear_errors():
            if self.snakemake.is_main_process:
                self.run = Run.active or Run(self._validated(config))
                self.run.export(self.variable)
            else:
                self.run = Run.receive(self.variable)
                self.lock = lock.join(self.run.root, self.run.token)
        self.config, self.started = self.run.config, self.run.started
        self.has_map = not unmapped_layers(self.config)
        fetched = (one.sha256 or any(map(is_url, one.paths)) for _, one in sources(self.config))
        self.pulls = any(fetched) or bool(self.demo)
        os.environ["PEOPLEGRID_PYTHON"] = sys.executable
        for name in ("PEOPLEGRID_CACHE", "CMDSTAN"):  # jobs may work in another folder
            if os.environ.get(name):
                os.environ[name] = os.path.abspath(os.environ[name])

    def _validated(self, config: dict[str, Any]) -> Config:
        options.check_command_line(self.snakemake.started_in, self.is_module)
        if self.is_module:
            return load_config(config)
        show_messages()
        files = self.snakemake.config_files
        if len(files) > 1:
            raise ConfigError("Give one --configfile: paths are relative to the config file.")
        if not files and "exposure" in config:
            return load_config(config)
        checkout = self.snakemake.snakefile_folder.parent
        demo = checkout / "config" / "config.yaml"
        path = files[0] if files else demo
        if path.resolve() == demo and not (checkout / "demo" / "inputs").exists():
            self.demo = checkout / "demo"
        # The file is read again for its line numbers, and because Snakemake's YAML reads NO as false and 010 as 8.
        return load_config(path, self.snakemake.overrides)

    @property
    def is_local(self) -> bool:
        return self.snakemake.is_local if self.snakemake.is_main_process else self.run.is_local

    def looks_past(self, output: Path) -> bool:
        """A dry run takes a checkpoint's earlier output as given. Otherwise it could list no job after it."""
        return self.snakemake.is_dry_run and output.exists()

    def command(self, task: str) -> str:
        """Snakemake reruns a rule whose command has changed, so the command carries the digest of the task's code."""
        variables = ONE_BLAS_THREAD | {"PEOPLEGRID_CODE": self.code(task)}
        settings = " ".join(f"{name}={value}" for name, value in variables.items())
        program = f'{settings} "$PEOPLEGRID_PYTHON" -P -m peoplegrid.runner.forks {self.variable} {task}'
        return f"{program} {{threads}} {{log:q}} {{params.job:q}}"

    def files(self, values: Slice) -> Callable[[Any], list[str]]:
        """The input function for the user's files that a slice of the config names."""

        def find(wildcards: Any) -> list[str]:
            layers = [layer for _, layer in sources(_resolved(values, wildcards))]
            # Snakemake fails on a file dated in the future and on braces in a name. `params` still follows those.
            found = [str(file) for layer in layers for file in local_files(layer) if file.stat().st_mtime < time.time()]
            if self.is_module:  # another rule may have yet to make them
                named = (split(path)[0] for layer in layers for path in layer.paths if not is_url(path))
                found += [path for path in named if not re.search(r"[*?[]", path) and not os.path.exists(path)]
            return [path for path in dict.fromkeys(map(self._as_named, found)) if not re.search("[{}]", path)]

        return find

    def _as_named(self, path: str) -> str:
        """As another rule would spell it."""
        is_near = not self.is_module or Path(path).is_relative_to(Path.cwd())
        return os.path.relpath(path) if is_near else path

    def params(self, values: Slice | None = None, **folders: Path | None) -> dict[str, Any]:
        """The settings and files that must rerun a rule, which Snakemake does not see by itself, and what its job gets.

        `files` notices what a comparison of times misses: a file replaced by an older one, or removed from a glob.
        The job gets the rule's named inputs and outputs, and any `folders` that it uses which are neither.
        """

        def settings(wildcards: Any) -> str:
            return json.dumps(json.loads(to_json(_resolved(values, wildcards)), object_hook=self._portable))

        def files(wildcards: Any) -> str:
            found = versions(_resolved(values, wildcards))
            return _digest(repr([(path.name, *version) for path, version in found.items()]).encode())

        def job(wildcards: Any, input: Any, output: Any) -> str:
            named = dict(input.items()) | dict(output.items()) | folders
            paths = {name: str(path) for name, path in named.items() if isinstance(path, str | Path)}
            reads = [key for key, _ in sources(_resolved(values, wildcards))]
            return json.dumps({"paths": paths, "made": output[0], "reads": reads, "arguments": dict(wildcards.items())})

        return {"settings": settings, "files": files, "job": job}

    def _portable(self, section: dict[str, Any]) -> dict[str, Any]:
        """Without credentials, and the same after the inputs and the results have been moved together."""
        path = section.get("path")
        if isinstance(path, str | list):
            return section | {"path": [self._portable_path(one) for one in ([path] if isinstance(path, str) else path)]}
        return section

    def _portable_path(self, path: str) -> str:
        if is_url(path):
            return redact(path)
        return os.path.relpath(re.sub(r"\[([*?[])\]", r"\1", path), self.config.output)  # undoes glob.escape

    @staticmethod
    def code(task: str) -> str:
        return TASKS[task].digest()

    def stan_digest(self, model: str) -> str:
        """A user's program may be missing, which `check` reports."""
        try:
            return _digest(source(self.config.program(model)).encode())
        except PeoplegridError:
            return ""

    def start(self, programs: list[Path]) -> None:
        """Snakemake calls this before the first job, but not in a dry run or for a module."""
        run = self.run
        run.is_local = self.is_local
        with _clear_errors():
            if not run.is_local and (awkward := set('"$`\\') & set(str(run.root))):
                raise ConfigError(f"Snakemake cannot pass {run.root} to a cluster. Use a path without {some(awkward)}.")
            if not Run.active:  # `peoplegrid run` has done this before Snakemake planned
                run.claim()
                if run.is_local:
                    start_server(run.held)
            remove(run.spare_records)
            if not run.is_local:  # compute nodes may be offline, and the cache may have been emptied since `compile`
                for program in filter(Path.exists, programs):
                    executable(self.config.program(program.name))
            run.export(self.variable)

    def finish(self) -> None:
        with _clear_errors():
            self.run.save_records()

    def fail(self) -> None:
        self.run.is_unfinished = True
        if not Run.active and (message := self.run.failure()):
            log.error("%s", message)


@contextmanager
def _clear_errors() -> Iterator[None]:
    """Snakemake would wrap any exception in a traceback, but lets an exit through."""
    try:
        yield
    except PeoplegridError as error:
        raise SystemExit(f"Error: {redact(str(error))}") from None


def _resolved(values: Slice | None, wildcards: Any) -> dict[str, Any]:
    return values(wildcards) if callable(values) else values or {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
