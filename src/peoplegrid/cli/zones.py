"""Count the people in any zones, with intervals."""

import argparse
import atexit
import gc
from pathlib import Path
from typing import TYPE_CHECKING

import peoplegrid
from peoplegrid.cli.options import add_options, given_options
from peoplegrid.language import current, speaking, tr
from peoplegrid.planning.options import CampaignQuestion
from peoplegrid.query.options import parse_options

if TYPE_CHECKING:
    import pandas as pd

SHOWN = 200  # rows of the terminal table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", help="the results folder of a run")
    parser.add_argument(
        "features", metavar="FEATURES", help="a vector file, a table with coordinates or a raster of ids"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="write .csv, .xlsx, .gpkg, .geojson or .parquet"
    )
    parser.add_argument("--save-minutes", metavar="FILE", type=Path, help="write the travel times as a GeoTIFF")
    add_options(parser, CampaignQuestion)


def run(args: argparse.Namespace) -> int:
    # Searching the imported libraries for garbage, as they load and at exit, would take a quarter of a short query.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    results = peoplegrid.open(args.results)
    question = parse_options(CampaignQuestion, given_options(args, CampaignQuestion))
    answer = results.answer(args.features, question, args.output, args.save_minutes)
    table = answer.as_asked()
    if args.output:
        print(f"Wrote {len(table):,} {'row' if len(table) == 1 else 'rows'} to {args.output}")
    else:
        with speaking(answer.question.language):
            print(as_text(table))
    return int(answer.is_blank)


def as_text(table: "pd.DataFrame") -> str:
    """Our own columns of the first rows, aligned."""
    shown = table.loc[: SHOWN - 1, :"note"]
    columns = []
    for name, values in shown.items():
        if values.dtype.kind not in "fiu" or name == "year":
            spaced = (str(value).replace("\xa0", " ").replace("\u202f", " ") for value in values)
            cells, align = ["".join(filter(str.isprintable, text)) for text in spaced], str.ljust
        else:
            form = _form(name, values)
            in_english = (format(value, form).replace("nan%", "-").replace("nan", "-") for value in values)
            cells, align = list(map(current().number, in_english)), str.rjust
        width = max(map(len, [name, *cells]))
        columns.append([align(cell, width) for cell in [name, *cells]])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    if len(table) > SHOWN:
        lines.append(
            tr(
                "... and {n:,} more row. Write them all with -o FILE.",
                "... and {n:,} more rows. Write them all with -o FILE.",
                n=len(table) - SHOWN,
            )
        )
    return "\n".join(lines)


def _form(name: str, values: "pd.Series") -> str:
    if name.startswith(("p_", "share")) or name.endswith("_share"):
        return ".1%"
    if name.startswith("per_person"):
        return ".4g"
    has_fractions = (values.dropna() % 1).any()
    return ",.1f" if has_fractions and (name in ("mean", "sd") or values.max() < 100) else ",.0f"
