"""The config section for prediction."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from peoplegrid.config.base import Section, otherwise


class Jobqueue(Section):
    kind: Literal["slurm", "pbs", "sge", "lsf", "htcondor", "oar", "moab", "local"] = "slurm"
    """The batch system. `local` starts the workers on this machine, to try the settings."""
    jobs: int = Field(2, ge=1, le=1000)
    """Worker jobs to keep running."""
    cores: int = Field(4, ge=1, le=1024)
    """Cores of each job."""
    memory: Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?[MGT]i?B$"), otherwise("write a size such as 4GB")] = "4GB"
    """Memory of each job."""
    options: dict[str, str | list[str]] = Field(default={})
    """Other arguments of dask-jobqueue's cluster, such as `queue`, `account`, `walltime` and `job_extra_directives`."""


class Predict(Section):
    draws: int = Field(1000, ge=50, le=20_000)
    """Posterior draws behind every interval."""
    coarser: list[Annotated[int, Field(ge=2, le=10_000)]] = Field(default=[])
    """Also write rasters whose cells are this many cells wide: `[10]` gives 1 km from 100 m."""
    tile: int = Field(131_072, ge=1, le=4_000_000)
    """Settled cells in a tile. A stopped run keeps its finished tiles. It does not change the results."""
    batches: int | None = Field(None, ge=1, le=1000)
    """Workflow jobs that share the tiles. By default one, or under SLURM as many as the map's size calls for."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, whose workers have peoplegrid and see the results folder."""
    jobqueue: Jobqueue | None = None
    """Start Dask workers as jobs of a batch system."""
    listen: str = "127.0.0.1"
    """Where the scheduler of `jobqueue` listens. For workers on other nodes, give this node's address on a trusted
    network: whoever can reach a Dask scheduler can run code through it."""
    wait: float = Field(30, gt=0)
    """Minutes to wait while `scheduler` or `jobqueue` has no worker."""

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.scheduler and self.jobqueue:
            raise ValueError("give `scheduler` or `jobqueue`, not both")
        return self
