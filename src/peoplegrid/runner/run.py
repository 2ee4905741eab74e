"""One run in a results folder: its lock, and why it failed."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, ClassVar, Self

from peoplegrid.config import Config
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import atomic, full_disk, remove
from peoplegrid.core.layout import Layout
from peoplegrid.runner import failures, lock, publishing
from peoplegrid.runner.forks import ForkServer


class Run:
    active: ClassVar["Run | None"] = None  # how `peoplegrid run` hands its run to the Snakefile

    def __init__(self, config: Config) -> None:
        self.config, self.root, self.started = config, Path(config.output), time.time()
        self.layout = Layout(self.root)
        self.lock: IO[str] | None = None
        self.token: str | None = None
        self.has_worked = False
        self.fork_server: ForkServer | None = None

    def __enter__(self) -> Self:
        Run.active = self
        return self

    def __exit__(self, *exception: object) -> None:
        Run.active = None
        if self.fork_server:
            self.fork_server.close()
        if self.lock:
            self.lock.close()

    def start_fork_server(self) -> None:
        self.fork_server = self.fork_server or ForkServer.if_possible()

    def claim(self) -> None:
        """Lock the results folder, unless this run has it already."""
        if self.lock:
            return
        with self.writing():
            self.lock, self.token = lock.claim(self.root)
            publishing.refuse_to_overwrite(self.config)
            remove(failures.folder(self.root))
            failures.folder(self.root).mkdir()

    @property
    def spare_records(self) -> Path:
        """A copy of Snakemake's records after a finished run, since people delete .snakemake freely."""
        return self.layout.work / "snakemake"

    def save_records(self) -> None:
        with self.writing(), atomic(self.spare_records) as scratch:
            for name in ("metadata", "peoplegrid"):
                if (folder := self.root / ".snakemake" / name).exists():
                    shutil.copytree(folder, scratch / name)

    def restore_records(self) -> None:
        if self.spare_records.exists() and not (self.root / ".snakemake").exists():
            with self.writing(), atomic(self.root / ".snakemake") as scratch:
                shutil.copytree(self.spare_records, scratch)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.filename or self.root} cannot be used: {error.strerror or error}."
            raise full_disk(self.root, error) or ResultsError(cause) from error

    def failure(self) -> str:
        """Why jobs failed, if that is known."""
        return "\n".join(failures.recorded(self.root)) or str(full_disk(self.root) or "")
