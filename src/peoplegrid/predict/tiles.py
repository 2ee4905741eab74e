"""Predicting the plan tile by tile. A tile is a range of whole blocks, and is kept once it is finished."""

import itertools
import logging
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from peoplegrid.config import Config
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import atomic
from peoplegrid.core.layout import Layout
from peoplegrid.core.threads import on_threads
from peoplegrid.predict import workers
from peoplegrid.predict.blocks import predict_blocks
from peoplegrid.predict.store import fingerprint, read_plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tile:
    folder: Path
    plan: Path
    fingerprint: str
    start: int  # blocks
    stop: int

    @property
    def path(self) -> Path:
        return self.folder / f"{self.fingerprint[:16]}-{self.start}-{self.stop}.npz"

    def predict(self) -> dict[str, np.ndarray]:
        """Runs on a worker, which only reads."""
        if not self.plan.is_dir() or fingerprint(self.plan) != self.fingerprint:
            raise ResultsError(f"A worker does not see this run's {self.plan}. Keep the results on a shared disk.")
        return predict_blocks(read_plan(self.plan), self.start, self.stop)

    def keep(self, arrays: dict[str, np.ndarray]) -> None:
        with atomic(self.path) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)

    def read(self, name: str) -> np.ndarray:
        try:
            with self.path.open("rb") as file:
                return np.asarray(np.load(file)[name])
        except (zipfile.BadZipFile, EOFError, ValueError) as error:
            self.path.unlink(missing_ok=True)
            raise ResultsError(f"{self.path} was damaged and has been deleted. Run again to make it anew.") from error


def tiles_of(layout: Layout, size: int) -> list[Tile]:
    """The tiles of about `size` settled cells, in the order of the store."""
    first = read_plan(layout.plan).index.block_first
    edges = [*np.flatnonzero(np.diff(first[:-1] // size, prepend=-1)).tolist(), len(first) - 1]
    place = layout.tiles.absolute(), layout.plan.absolute(), fingerprint(layout.plan)
    return [Tile(*place, start, stop) for start, stop in itertools.pairwise(edges)]


def predict_batch(config: Config, layout: Layout, batch: int, n_batches: int, threads: int) -> None:
    """Make the missing tiles of one batch, numbered from 0."""
    own = tiles_of(layout, config.predict.tile)[batch::n_batches]
    tiles = [tile for tile in own if not tile.path.exists()]
    if len(tiles) < len(own):
        log.info("Keeping %d of %d tiles from an earlier run", len(own) - len(tiles), len(own))
    if not tiles:
        return
    with tqdm(total=len(tiles), unit="tile", delay=2, disable=None, leave=False) as progress:

        def keep(tile: Tile, arrays: dict[str, np.ndarray]) -> None:
            tile.keep(arrays)
            progress.update()

        if config.predict.scheduler or config.predict.jobqueue:
            workers.on_cluster(Tile.predict, tiles, keep, config.predict, layout.logs)
        else:
            on_threads(lambda tile: keep(tile, tile.predict()), tiles, threads)
