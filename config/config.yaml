# The demo: a generated island. Its true population is in ../demo/inputs/truth.
name: demo_population_v1_0
about: {title: Population of the demo island, publisher: The peoplegrid demo, licence: CC0-1.0}
output: ../demo/results
seed: 1
survey: {path: ../demo/inputs/clusters.gpkg, id: id, count: population, households: households}
exposure: {path: ../demo/inputs/buildings.tif}
covariates:
  night_lights: {path: ../demo/inputs/night_lights.tif}
  building_size: {path: ../demo/inputs/building_size.tif}
  road_distance: {path: ../demo/inputs/road_distance.tif}
  elevation: {path: ../demo/inputs/elevation.tif}
settlement: {path: ../demo/inputs/settlement.tif}  # 1 hamlet, 2 village, 3 town
regions: {path: ../demo/inputs/wards.gpkg, levels: [province, district]}
age_sex: {}  # the survey's columns f0, f1, f5 ... m80
# The map is for the survey's date, as the truth is. A query can ask for any year.
projection: {surveyed: 2025-07-01, target: 2025-07-01, growth: {mean: 0.025, sd: 0.005}}
validation: {folds: 3}
zones:
  province: {path: ../demo/inputs/wards.gpkg, id: province}
  district: {path: ../demo/inputs/wards.gpkg, id: district}
credits: {all inputs: Simulated by the peoplegrid demo. The island does not exist.}
