"""The stacked map beside each of its variants, against real censuses.

    python -m benchmarks.stacking FOLDER [--only CENSUS ...] [--surveys 10]

Figures are interval scores as in benchmarks/accuracy.py, at each census's two smallest levels, and are means over the
surveys. The best variant is picked afterwards, against the census. Finished surveys are kept in FOLDER.
"""

from pathlib import Path

import pandas as pd

from benchmarks.accuracy import scored
from benchmarks.censuses import CENSUSES, census_config, truth
from benchmarks.common import command_line, opened, written
from peoplegrid.config.model import Validation
from peoplegrid.core.errors import FitError
from peoplegrid.core.files import read_json, write_json
from peoplegrid.core.layout import MAIN, STACK, Layout
from peoplegrid.interface import OpenResults
from peoplegrid.model.fit import fit
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.plan import mapped_mixture, plan
from peoplegrid.prepare.stage import prepare
from peoplegrid.validate.folds import fold_names, run_fold
from peoplegrid.validate.stage import write_tables
from peoplegrid.validate.variants import fit_variant

VARIANTS = {"no_fields": {"spatial": False}, "no_covariates": {"covariates": []}}


def measure(folder, name, survey, method):
    """A row for each variant and for the stack."""
    variants = {variant: keys | {"method": method} for variant, keys in VARIANTS.items()}
    keys = {"model": {"method": method}, "validation": {"stack": True, "variants": variants}}
    config, layout = opened(written(folder, census_config(name, survey, folder) | keys))
    levels = dict(list(truth(name).items())[:2])

    def mapped_and_scored(config, layout):
        plan(config, layout)
        assemble(config, layout, 1)
        row = scored(OpenResults(layout, 1), levels)
        return {level: row[f"{level} interval score"] for level in levels}

    prepare(config, layout, 1)
    rows = {}
    for variant, model in config.variants.items():
        alone = config.model_copy(update={"model": model, "validation": Validation(folds=0)})
        own = layout if variant == MAIN else Layout(layout.root / variant, layout.work)
        fit(alone, own, 1)
        rows[variant] = mapped_and_scored(alone, own)
        for fold in fold_names(config, layout):
            run_fold(config, layout, variant, fold, 1)
    write_tables(config, layout)
    for variant in variants:
        fit_variant(config, layout, variant, 1)
    weights = mapped_mixture(config, layout).shares
    rows = {variant: row | {"weight": weights.get(variant, 0)} for variant, row in rows.items()}
    return rows | {STACK: mapped_and_scored(config, layout)}


def kept(folder, name, survey):
    """Every fit is approximate, unless one of them fails its checks."""
    if not (folder / "scores.json").exists():
        try:
            write_json(folder / "scores.json", measure(folder, name, survey, "approximate"))
        except FitError:
            write_json(folder / "scores.json", measure(folder, name, survey, "auto"))
    return read_json(folder / "scores.json")


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CENSUSES, default=list(CENSUSES))
    parser.add_argument("--surveys", type=int, default=10)
    args = parser.parse_args()
    for name in args.only:
        tables = [
            pd.DataFrame(kept(args.folder.resolve() / name / str(n), name, n)).T for n in range(1, args.surveys + 1)
        ]
        table = sum(tables) / len(tables)
        table.loc["stack ÷ best (target 1.02)"] = table.loc[STACK] / table.drop(index=STACK).min()
        print(f"\n{name}, {len(tables)} survey(s)\n{table.round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
