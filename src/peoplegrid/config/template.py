"""The commented config that `peoplegrid init` writes."""

from pathlib import Path

from peoplegrid.core.errors import ConfigError
from peoplegrid.core.files import atomic

# A line that starts with "# " and a key is a setting that can be switched on; "##" starts an explanation.
TEMPLATE = """\
## Point the paths at your own files, then:  peoplegrid check config.yaml  and  peoplegrid run config.yaml
## Paths are relative to this file. Any input may be a URL, a file inside a zip, or a glob of tiles.
## Remove the "# " before a setting to use it. docs/reference/config.md lists every key.

name: population_v1_0  ## the prefix of the raster files
output: results
seed: 1
# language: fr  ## of the report and the methods note

## What the report, the methods note, the rasters and the map say of themselves.
about:
  title: Population estimates
  # publisher: National Statistical Office
  # licence: CC-BY-4.0
  # contact: estimates@example.org

## Clusters in which everybody was counted: polygons, points with a radius, or a plain table.
survey:
  path: clusters.gpkg
  id: id
  count: population
  # weight: weight  ## 1 / the probability of being picked. Needed if larger clusters were likelier to be picked.
  # stratum: stratum
  # radius: 100  ## metres, for clusters that are points

## Buildings or settled area in each cell. Its grid is the output grid.
## For a survey without shapes, give each layer a survey `column` and no `path`: the model is fitted, with no map.
exposure:
  path: buildings.tif

## The output grid, where the exposure is a file of building footprints or points.
# grid: {boundary: country.gpkg, resolution: 100, crs: "EPSG:32633"}

## Layers that help to explain people per building. Correlated ones do no harm.
# covariates:
#   night_lights: {path: lights.tif, log: plus_one}
#   buildings_nearby: {path: buildings.tif, focal: {radius: 500}}
#   road_distance: {path: roads.gpkg, measure: distance}
#   embedding: {path: embedding.tif, components: 8}  ## a raster of many bands

## Settlement types: a raster of classes, or polygons with an `attribute`.
# settlement: {path: settlement.tif}

## Nested regions, largest first.
# regions: {path: admin.gpkg, levels: [state, district]}

## Further varying intercepts: mapped classes, or a survey column whose effect is averaged out of the map.
# effects:
#   ecozone: {path: ecozones.gpkg, attribute: name}
#   team: {column: team}

## Areas to total, with intervals. Features that share an id form one zone.
# zones:
#   district: {path: admin.gpkg, id: district}
#   ward: {path: admin.gpkg, id: ward_code, name: ward_name}  ## shown by name, and joined by code

model:
  preset: default  ## or textbook, to reproduce published work
predict:
  draws: 1000
validation:
  folds: 5  ## 0 turns it off

## Shares of age and sex, from the survey's columns f0, f1, f5 ... m80.
# age_sex: {groups: [under5, f15_49]}

## Areas whose population is known, which the map will then agree with.
# known_totals: {path: counted.gpkg, id: id, count: population, date: 2024-03-01}

## The share of people that the survey found, where it missed some.
# sources: {survey: {mean: 0.9, sd: 0.03}}

## Map another date than the survey's.
# projection: {surveyed: 2024-03-01, target: 2027-07-01, growth: {mean: 0.025, sd: 0.005}}

## Makers and licences of the inputs, for the methods note and the README of the results and of an export.
# credits: {buildings: "WorldPop, CC BY 4.0"}
"""


def write_template(folder: Path, text: str = TEMPLATE) -> Path:
    path = folder / "config.yaml"
    if path.exists():
        raise ConfigError(f"{path} exists already, and is left as it is. Name another folder.")
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path
