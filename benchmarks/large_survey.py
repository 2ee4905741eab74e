"""The whole workflow, with five folds, on one generated country with 20,000 clusters and with 200,000.

python -m benchmarks.large_survey FOLDER
"""

from pathlib import Path

from benchmarks.common import CORES, command_line
from benchmarks.national import measure

parser = command_line(__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
tenth, whole = (measure(folder, 25e6, clusters, CORES, age_sex=False, folds=5) for clusters in (20_000, 200_000))
print("Ten times the clusters cost this many times the time:")
print((whole.seconds / tenth.seconds).drop("compile").round(1).to_string())
