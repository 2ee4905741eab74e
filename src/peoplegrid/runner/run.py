"""One run in a results folder: its lock, what it tells its jobs, and why it failed."""

import base64
import json
import os
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from peoplegrid.config import Config
from peoplegrid.core.errors import ConfigError, ResultsError
from peoplegrid.core.files import atomic, full_disk, remove
from peoplegrid.core.layout import Layout
from peoplegrid.runner import lock, publishing
from peoplegrid.runner.snakemake_internals import RECORDS, STATE

STOPPED = "The run was stopped. The same command carries on from here."
TRACKED = "peoplegrid"  # the folder of the rule `track`, beside Snakemake's records
_LONGEST = 100_000  # Linux allows one variable of the environment 128 kB


@dataclass
class Run:
    config: Config
    started: float = field(default_factory=time.time)
    parent: int = field(default_factory=os.getpid)  # Snakemake's process, which its own children must not outlive
    token: str | None = None  # of the lock; a module has none
    is_local: bool = False  # whether all jobs are known to be children of `parent`

    active: ClassVar["Run | None"] = None  # how `peoplegrid run` hands its run to the Snakefile

    def __post_init__(self) -> None:
        self.root = Path(self.config.output)
        self.layout = Layout(self.root)
        self.failures = self.layout.state / "failures"  # a message from each job that a retry cannot mend
        self.spare_records = self.layout.work / "snakemake"  # a copy of Snakemake's, as people delete .snakemake freely
        self.held = ExitStack()  # the lock and the fork server
        self.is_unfinished = False  # whether Snakemake gave up with jobs left to do

    def __enter__(self) -> Self:
        Run.active = self
        return self

    def __exit__(self, *exception: object) -> None:
        Run.active = None
        self.held.close()

    def export(self, variable: str) -> None:
        """Jobs get the run from the environment, so no edit to the config changes it and no credentials are saved."""
        config = self.config.model_dump(mode="json", exclude_unset=True)
        content = json.dumps([config, self.started, self.parent, self.token, self.is_local])
        packed = base64.b64encode(zlib.compress(content.encode())).decode()
        if len(packed) > _LONGEST:
            raise ConfigError("The config is too long to hand to jobs. Replace its lists of files by globs.")
        os.environ[variable] = packed

    @classmethod
    def receive(cls, variable: str) -> Self:
        if variable not in os.environ:
            raise ConfigError(f"This job did not inherit ${variable}. Let the cluster pass the environment on to jobs.")
        config, *rest = json.loads(zlib.decompress(base64.b64decode(os.environ[variable])))
        return cls(Config.model_validate(config), *rest)

    def claim(self) -> None:
        """Lock the results folder."""
        with self.writing():
            file, self.token = lock.claim(self.root)
            self.held.enter_context(file)
            publishing.refuse_to_overwrite(self.config)
            remove(self.failures)
            self.failures.mkdir()

    def save_records(self) -> None:
        with self.writing(), atomic(self.spare_records) as scratch:
            for name in (RECORDS, TRACKED):
                if (folder := self.root / STATE / name).exists():
                    shutil.copytree(folder, scratch / name)

    def restore_records(self) -> None:
        if self.spare_records.exists() and not (self.root / STATE).exists():
            with self.writing(), atomic(self.root / STATE) as scratch:
                shutil.copytree(self.spare_records, scratch)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.filename or self.root} cannot be used: {error.strerror or error}."
            raise full_disk(self.root, error) or ResultsError(cause) from error

    def failure(self) -> str:
        """Why jobs failed, if that is known. Parallel jobs often fail alike: each message is given once."""
        messages = dict.fromkeys(path.read_text(encoding="utf-8") for path in sorted(self.failures.glob("*")))
        return "\n".join(filter(None, messages)) or str(full_disk(self.root) or "")
