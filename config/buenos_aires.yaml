# Buenos Aires from two raw files: parcels as points, and the 2010 census by radio (enumeration area). A random sample
# of 300 radios stands in for a survey, so the totals can be held against the census's 2,890,151 people.
#
#   peoplegrid run config/buenos_aires.yaml
#
# Data: INDEC (census) and the Government of the City of Buenos Aires (land-use survey), as extracted by Felipe Gonzalez.
name: ARG_buenos_aires
output: ../results/buenos_aires

survey:
  path: &radios https://raw.githubusercontent.com/alephcero/dasimetrizacion_ba/01507c9c98f544bc6cc868c24498fef65e97d70b/data/caba_radios_censales_v2.geojson
  id: RADIO_ID
  count: POBLACION
  sample: {size: 300, seed: 1}
grid: {boundary: *radios, resolution: 100, crs: "EPSG:32721"}

exposure:  # parcels in each cell
  path: &parcels https://raw.githubusercontent.com/alephcero/dasimetrizacion_ba/01507c9c98f544bc6cc868c24498fef65e97d70b/data/rus.zip
covariates:
  floors: {path: *parcels, measure: mean, attribute: PISOS, log: plus_one}
  parcels: {path: *parcels, log: true}
  floors_500m: {path: *parcels, measure: sum, attribute: PISOS, focal: {radius: 500}, log: plus_one}
regions: {path: *radios, levels: [COMUNA]}

zones:
  barrio: {path: *radios, id: BARRIO}
  comuna: {path: *radios, id: COMUNA}
