"""Recovery of a simulated effect of teams and one of ecological zones, by the sampler and by the approximation.

    python -m benchmarks.effects [--surveys 20]

Each survey has 300 clusters in a new country, counted by 15 teams, in 40 ecological zones. Both effects have an sd of
0.25. Coverage is that of 95% intervals. The map is meant to be that of the average team.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

from benchmarks.common import CORES, command_line
from tests.model.test_effects import recovery


def main():
    parser = command_line(__doc__)
    parser.add_argument("--surveys", type=int, default=20)
    jobs = [(method, seed) for method in ("sample", "approximate") for seed in range(parser.parse_args().surveys)]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        rows = pd.DataFrame(pool.map(recovery, *zip(*jobs, strict=True)), [method for method, _ in jobs])
    print(rows.groupby(level=0).mean().T.round(3).to_string())


if __name__ == "__main__":
    main()
