"""Where each file of a results folder lives."""

from pathlib import Path

MAIN = "main"  # the name of the model variant that the config's `model` describes
STACK = "stack"  # the name of the variants' mixture


class Layout:
    def __init__(self, root: Path, work: Path | None = None) -> None:
        self.root = root
        self.model = root / "model"
        self.age_sex = root / "age_sex"
        self.households = root / "households"
        self.validation = root / "validation"
        self.calibration = root / "calibration.csv"
        self.store = root / "store"
        self.rasters = root / "rasters"
        self.zones = root / "zones"
        self.state = root / ".peoplegrid"  # the lock, and the list of the files that runs have published

        self.work = work or root / "work"  # intermediate files; they hold the survey, and no query needs them
        self.warnings = self.work / "warnings.json"  # what checking the inputs has told the user
        self.prepared = self.work / "prepared"
        self.folds = self.work / "folds"
        self.variants = self.work / "variants"  # the posteriors of the variants, but for the main one
        self.plan = self.work / "plan"  # a store that still lacks its sums
        self.tiles = self.work / "tiles"
        self.maps = self.work / "maps"  # the report's maps as images
        self.logs = self.work / "logs"
        self.records = self.work / "records"  # each job's time and memory, and the hashes of the inputs that it read

        # Empty files that stand in the workflow for the downloads, the compiled programs and the published results.
        self.pulled = self.work / "pulled"
        self.compiled = self.work / "compiled"
        self.published_mark = self.work / "published.done"

    @property
    def build(self) -> "Layout":
        """Where a run makes its results, until they are complete."""
        return Layout(self.work / "build", self.work)

    @property
    def published(self) -> "Layout":
        """The results with the prepared survey and the plan that they came from, whatever a later run has built."""
        return Layout(self.root, self.work / "published")

    def raster(self, name: str, layer: str = "") -> Path:
        """The mean raster, or a layer such as `lower`."""
        return self.rasters / f"{name}_gridded{'_' + layer if layer else ''}.tif"
