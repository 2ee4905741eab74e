# 1,141 microcensus clusters from Nigeria, pulled from their public repository. The table has no coordinates, so this
# run fits, validates and reports, and writes no map.
#
#   peoplegrid run config/nigeria.yaml
#
# Data: Leasure, Jochem, Weber, Seaman and Tatem 2020 (PNAS), distributed under CC BY 4.0 by Darin, Leasure and Tatem.
name: NGA_population
output: ../results/nigeria

survey:
  path: https://raw.githubusercontent.com/wpgp/bottom-up-tutorial/b9485b9eee593ea7ffbd46b8b88d11f0cbadf61b/tutorials/data/nga_demo_data.csv
  count: N
exposure: {column: A}  # settled hectares
covariates:
  x1: {column: x1}
  x2: {column: x2}
  x3: {column: x3}
  x4: {column: x4, by_settlement: true}
  x5: {column: x5}
  x6: {column: x6}
settlement: {column: type}
regions: {levels: [region, state, local]}
