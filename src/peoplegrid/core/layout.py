"""Where each file of a results folder lives."""

from dataclasses import dataclass
from pathlib import Path

MAIN = "main"  # the name of the model variant that the config's `model` describes
STACK = "stack"  # the name of the variants' mixture


@dataclass(frozen=True)
class Layout:
    root: Path
    other_work: Path | None = None  # in place of root/work

    @property
    def work(self) -> Path:
        """Intermediate files. They hold the survey, and no query needs them."""
        return self.other_work or self.root / "work"

    @property
    def build(self) -> "Layout":
        """Where a run makes its results, until they are complete."""
        return Layout(self.work / "build", self.work)

    @property
    def published(self) -> "Layout":
        """The results with the prepared survey and the plan that they came from, whatever a later run has built."""
        return Layout(self.root, self.work / "published")

    @property
    def published_mark(self) -> Path:
        """An empty file that stands for the published results in the workflow."""
        return self.work / "published.done"

    @property
    def state(self) -> Path:
        """The lock, and the list of the files that runs have published."""
        return self.root / ".peoplegrid"

    @property
    def logs(self) -> Path:
        return self.work / "logs"

    @property
    def records(self) -> Path:
        return self.work / "records"

    def record(self, job: str) -> Path:
        """A finished job's time and memory, and the hashes of the input files that it read."""
        return self.records / f"{job}.json"

    @property
    def pulled(self) -> Path:
        return self.work / "pulled"

    @property
    def warnings(self) -> Path:
        """What checking the inputs has told the user."""
        return self.work / "warnings.json"

    @property
    def compiled(self) -> Path:
        return self.work / "compiled"

    @property
    def tiles(self) -> Path:
        return self.work / "tiles"

    @property
    def maps(self) -> Path:
        """The report's maps as images."""
        return self.work / "maps"

    @property
    def age_sex(self) -> Path:
        return self.root / "age_sex"

    @property
    def prepared(self) -> Path:
        return self.work / "prepared"

    @property
    def plan(self) -> Path:
        """A store that still lacks its sums."""
        return self.work / "plan"

    @property
    def folds(self) -> Path:
        return self.work / "folds"

    @property
    def variants(self) -> Path:
        """The posteriors of the variants in a stack, but for the main one."""
        return self.work / "variants"

    @property
    def model(self) -> Path:
        return self.root / "model"

    @property
    def validation(self) -> Path:
        return self.root / "validation"

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def rasters(self) -> Path:
        return self.root / "rasters"

    @property
    def zones(self) -> Path:
        return self.root / "zones"

    def raster(self, name: str, layer: str = "") -> Path:
        """The mean raster, or a layer such as `lower`."""
        return self.rasters / f"{name}_gridded{'_' + layer if layer else ''}.tif"
