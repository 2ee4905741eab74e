"""`peoplegrid design`"""

import argparse
from pathlib import Path

from peoplegrid.cli.zones import file_or_keys

SHOWN = 8  # zones in the terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file; its `survey` need not exist yet")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="write a .gpkg, and the KML, reserves and forecast beside it"
    )
    add = parser.add_argument_group("the sample", argument_default=argparse.SUPPRESS).add_argument
    add("--clusters", metavar="N", help="how many to draw")
    add("--frame", metavar="FILE", type=file_or_keys, help="the polygons to draw from (default: `survey.frame`)")
    add("--id", metavar="COLUMN", nargs="+", action="extend", help="the frame's column of ids, or several")
    add("--strata", metavar="COLUMN", help="a column of the frame, or a level of `regions`, to draw within")
    add("--at-least", metavar="N", help="the fewest clusters in each stratum (default 2)")
    add("--reserves", metavar="N", help="how many to draw as substitutes (default: a tenth of the clusters)")
    add("--seed", metavar="N", help="the same seed draws the same sample (default: from the config's)")
    add = parser.add_argument_group("costs", argument_default=argparse.SUPPRESS).add_argument
    add("--budget", metavar="COST", help="draw as many clusters as this is expected to pay for")
    add("--cost-per-cluster", metavar="COST", help="a number, or a column of the frame (default 1)")
    add("--cost-per-person", metavar="COST", help="for each person counted (default 0)")
    add("--population", metavar="N", help="a rough total of the whole map, where nothing has been counted yet")
    add = parser.add_argument_group("zones", argument_default=argparse.SUPPRESS).add_argument
    add("--zones", metavar="FILE", type=file_or_keys, help="the zones to forecast (default: the config's first)")
    add("--zone-id", metavar="COLUMN", nargs="+", action="extend", help="their column of ids, or several")
    add("--aim", metavar="ID", nargs="+", action="extend", help="put nine tenths of the sample in these zones")


def run(args: argparse.Namespace) -> int:
    from peoplegrid.survey_design.design import design
    from peoplegrid.survey_design.options import DesignOptions

    options = {name: value for name, value in vars(args).items() if name in DesignOptions.model_fields}
    sample = design(args.config, args.output, **options)
    widths = sample.widths(SHOWN).rename(index=lambda name: "".join(filter(str.isprintable, name)))
    print(f"Drew {len(sample.clusters):,} clusters and {len(sample.reserves):,} reserves, by {sample.basis}.")
    if "strata" in options:
        sizes = sample.clusters["stratum"].value_counts()
        print(f"The {len(sizes):,} strata have from {sizes.min():,} to {sizes.max():,} clusters each.")
    print(f"Expected cost of the clusters: {sample.cost:,.2f}")
    if sample.joined is not None and (again := sample.clusters["counted_before"].sum()):
        print(f"That includes {again:,} that were counted before, and need no second visit.")
    print("Expected width of 95% intervals, as a share of the estimate, by the number of new clusters:")
    print(widths.rename_axis(index=None, columns=None).to_string(float_format="{:.0%}".format))
    if args.output:
        print(f"Wrote {', '.join(map(str, sample.files(args.output).values()))}")
    return 0
