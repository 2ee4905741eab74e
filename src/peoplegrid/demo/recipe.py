"""What can be chosen about the demo, and the folder and config that follow from it."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path

from peoplegrid.core.errors import ConfigError
from peoplegrid.core.files import atomic, read_json, write_json

log = logging.getLogger(__name__)

MARKER = "demo.json"  # in the folder of inputs: the recipe and the true total
LIMITS = {"size": (100, 20_000), "clusters": (30, 500_000), "covariates": (0, 10), "seed": (0, 2**31 - 1)}
# In the order in which they are added. Those that describe buildings have values only in settled cells.
COVARIATES = (
    "night_lights",
    "building_size",
    "road_distance",
    "elevation",
    "metal_roofs",
    "greenness",
    "building_spacing",
    "rainfall",
    "building_height",
    "tree_cover",
)
_CONFIG = """\
# The demo: a generated island. Its true population is in {inputs}/truth.
name: demo_population_v1_0
about: {{title: Population of the demo island, publisher: The peoplegrid demo, licence: CC0-1.0}}
output: {output}
seed: 1
survey: {{path: {inputs}/clusters.gpkg, id: id, count: population, households: households}}
exposure: {{path: {inputs}/buildings.tif}}
covariates:{covariates}
settlement: {{path: {inputs}/settlement.tif}}  # 1 hamlet, 2 village, 3 town
regions: {{path: {inputs}/wards.gpkg, levels: [province, district]}}
age_sex: {{}}  # the survey's columns f0, f1, f5 ... m80
# The map is for the survey's date, as the truth is. A query can ask for any year.
projection: {{surveyed: 2025-07-01, target: 2025-07-01, growth: {{mean: 0.025, sd: 0.005}}}}
validation: {{folds: 3}}
zones:
  province: {{path: {inputs}/wards.gpkg, id: province}}
  district: {{path: {inputs}/wards.gpkg, id: district}}
credits: {{all inputs: Simulated by the peoplegrid demo. The island does not exist.}}
"""
_TITLE = b"# The demo: a generated island."  # by which its config is known, edited or not


@dataclass(frozen=True)
class Island:
    size: int = 700  # cells along each side of the grid; about one cell in twenty is settled
    clusters: int = 300
    covariates: int = 4
    seed: int = 1

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            if not low <= getattr(self, name) <= high:
                raise ConfigError(f"The demo's {name} must be from {low:,} to {high:,}.")

    def config(self, inputs: str = "inputs", output: str = "results") -> str:
        lines = "".join(f"\n  {name}: {{path: {inputs}/{name}.tif}}" for name in COVARIATES[: self.covariates])
        return _CONFIG.format(inputs=inputs, output=output, covariates=lines or " {}")


def generate(folder: Path, recipe: Island) -> Path:
    """Make `folder`/inputs and a config, and return its path. What is already there is kept, edits included."""
    inputs, config = folder / "inputs", folder / "config.yaml"
    if (inputs / MARKER).exists():
        made = read_json(inputs / MARKER)["recipe"]
        if made != asdict(recipe):
            options = " ".join(f"--{name} {value}" for name, value in made.items())
            raise ConfigError(f"{folder} holds a demo that was made with {options}. Name another folder.")
    elif inputs.exists() or (config.exists() and not config.read_bytes().startswith(_TITLE)):
        raise ConfigError(f"{folder} holds a config.yaml or inputs that are not the demo's. Name another folder.")
    else:
        from peoplegrid.demo.country import write_country

        log.info("Generating an island of %s by %s cells in %s", f"{recipe.size:,}", f"{recipe.size:,}", inputs)
        with atomic(inputs) as scratch:
            population = write_country(
                scratch, recipe.size, recipe.clusters, COVARIATES[: recipe.covariates], recipe.seed
            )
            write_json(scratch / MARKER, {"recipe": asdict(recipe), "population": population})
    if not config.exists():
        with atomic(config) as scratch:
            scratch.write_text(recipe.config(), encoding="utf-8")
    return config


def true_total(folder: Path) -> int:
    return read_json(folder / "inputs" / MARKER)["population"]
