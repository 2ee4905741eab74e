"""The report's maps as SVG files, each with its legend, for Snakemake's report."""

from html import escape
from pathlib import Path

from peoplegrid.core.files import atomic
from peoplegrid.report.maps import Map

SIDE, LINE = 600, 22  # pixels


def save_maps(maps: list[Map], folder: Path) -> None:
    with atomic(folder) as scratch:
        scratch.mkdir()
        for map in maps:
            (scratch / f"{map.title}.svg").write_text(with_legend(map), encoding="utf-8")


def with_legend(map: Map) -> str:
    legend = "".join(
        f'<rect x="{SIDE + 10}" y="{row * LINE}" width="16" height="16" fill="{colour}"/>'
        f'<text x="{SIDE + 32}" y="{row * LINE + 13}">{escape(label)}</text>'
        for row, (colour, label) in enumerate(map.legend, 1)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{SIDE + 200}" height="{SIDE + 2 * LINE}" '
        f'font-family="sans-serif" font-size="13"><image href="{map.image}" width="{SIDE}" height="{SIDE}"/>'
        f'{legend}<text y="{SIDE + LINE}">{escape(map.caption)}</text></svg>'
    )
