"""What `peoplegrid.open` and `peoplegrid.run` give: a run's results, for a script or a notebook."""

from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NoReturn, Unpack

import geopandas as gpd

from peoplegrid.core.errors import InputError, ResultsError
from peoplegrid.core.files import atomic, read_json
from peoplegrid.core.layout import Layout
from peoplegrid.language import ENGLISH, speaking, tr
from peoplegrid.planning.answer import Answer, answer
from peoplegrid.planning.keywords import AggregateKeywords, DrawKeywords, TotalKeywords
from peoplegrid.planning.options import FILES, CampaignCounting, CampaignQuestion
from peoplegrid.planning.sets import ZoneSet
from peoplegrid.planning.subtotals import with_subtotals
from peoplegrid.planning.workbook import write_answer
from peoplegrid.query.formats import check_format
from peoplegrid.query.inputs import refuse_to_overwrite
from peoplegrid.query.keywords import Names, Shapes, documented
from peoplegrid.query.options import parse_options
from peoplegrid.query.results import Place, Results
from peoplegrid.query.verdict import Verdict, read_verdict
from peoplegrid.query.zones import whole_grid

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True)
class Picture:
    """A map that a notebook shows."""

    svg: str = field(repr=False)

    def save(self, path: Place) -> None:
        """Write it to a file whose name ends in .svg."""
        if Path(path).suffix.lower() != ".svg":
            raise InputError(f"A map is saved as SVG, so end the name {Path(path).name} in .svg.")
        with atomic(Path(path).expanduser()) as scratch:
            scratch.write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


class OpenResults(Results):
    """The results of one run. If a later run replaces them in their folder, open it again."""

    @documented(CampaignQuestion)
    def aggregate(
        self,
        zones: Shapes,
        id: Names | None = None,
        *,
        output: Place | None = None,
        save_minutes: Place | None = None,
        **options: Unpack[AggregateKeywords],
    ) -> gpd.GeoDataFrame:
        """A GeoDataFrame of the estimate for each zone, with the zone's attributes and shape.

        Args:
            zones: The path of a vector file, a table with coordinates or a raster of ids; a GeoDataFrame, GeoSeries
                or DataFrame; or shapely shapes or GeoJSON in longitude and latitude.
            output: A .csv, .xlsx, .gpkg, .geojson or .parquet to write them to.
            save_minutes: A GeoTIFF to write the travel times to.
        """
        question = parse_options(CampaignQuestion, {"id": id, **options})
        return self.answer(zones, question, output, save_minutes).as_asked()

    @documented(CampaignQuestion)
    def total(self, *, output: Place | None = None, **options: Unpack[TotalKeywords]) -> gpd.GeoDataFrame:
        """The estimate for the whole mapped area, as a table like that of `aggregate`.

        Args:
            output: As for `aggregate`.
        """
        question = parse_options(CampaignQuestion, dict(options))
        return self.answer(whole_grid(self.store.grid), question, output, is_whole_map=True).as_asked()

    @documented(CampaignCounting)
    def draws(
        self, zones: Shapes, id: Names | None = None, *, expected: bool = False, **options: Unpack[DrawKeywords]
    ) -> "xarray.DataArray":
        """Joint posterior draws of the number of people, as an xarray DataArray of zone × draw.

        `by` adds the dimension `class`. A list of groups adds `group`, and a list of years adds `year`.

        Args:
            zones: As for `aggregate`.
            expected: Leave out count noise, so that the parts of a zone add up to it in every draw.
        """
        counting = parse_options(CampaignCounting, {"id": id, **options})
        made = ZoneSet.read(zones, self.store.grid, counting).zones
        made = with_subtotals(made) if counting.subtotals else made
        return self.draw(made, counting, self.cross(made, counting), expected=expected)

    def answer(
        self,
        zones: Shapes,
        question: CampaignQuestion,
        output: Place | None = None,
        save_minutes: Place | None = None,
        *,
        is_whole_map: bool = False,
    ) -> Answer:
        """All that lies behind the table of `aggregate`."""
        if output:
            check_format(Path(output))
        if save_minutes and not (question.is_by_travel and Path(save_minutes).suffix.lower() in (".tif", ".tiff")):
            raise InputError("`save_minutes` writes a .tif file, and needs `friction` or `land_cover`.")
        refuse_to_overwrite([output, save_minutes], [zones, *(getattr(question, name) for name in FILES)])
        with speaking(question.language, self.counted):
            made = ZoneSet.read(zones, self.store.grid, question)
            made = replace(made, zones=replace(made.zones, is_whole_map=is_whole_map))
            found = answer(self, [made], question, for_workbook=Path(output or "").suffix.lower() == ".xlsx")
            if output:
                write_answer(found, Path(output).expanduser())
        if save_minutes and made.travel:
            made.travel.save(Path(save_minutes).expanduser())
        return found

    def posterior(self) -> "xarray.DataTree":
        """The draws of the model's parameters, as an xarray DataTree in ArviZ's layout.

        The group `posterior` has the parameters of `model/summary.csv`, and `sample_stats` the sampler's statistics.
        The following are as confidential as the survey, and an export has none of them: `region_effect`,
        `class_effect`, the further parameters of your own Stan program (prefixed `own_` if the name is taken), and,
        for up to 5,000 clusters, the groups `log_likelihood` and `observed_data`.
        """
        import xarray

        draws, details = self.layout.model / "draws.nc", self.layout.model / "details.nc"
        if not draws.is_file():
            raise ResultsError(f"{draws} is missing. Copy the whole results folder.")
        groups: dict[str, xarray.Dataset] = {}
        for path in filter(Path.is_file, (draws, details)):
            with xarray.open_datatree(path, engine="h5netcdf") as tree:
                for name, group in tree.children.items():
                    known, found = groups.get(name, xarray.Dataset()), group.to_dataset().load()
                    found = found.rename({one: f"own_{one}" for one in found.data_vars if one in known})
                    groups[name] = known.merge(found, join="exact", compat="equals")
        self.check_current()
        return xarray.DataTree.from_dict(groups)

    def plot(self, what: Literal["population", "uncertainty", "extrapolation"] = "population") -> Picture:
        """The report's map of `population`, `uncertainty` or `extrapolation`.

        A notebook shows it, and its method `save(path)` writes an SVG file.
        """
        from peoplegrid.report.figures import styled
        from peoplegrid.report.map_files import with_legend
        from peoplegrid.report.maps import draw_maps
        from peoplegrid.report.sites import Sites

        if what not in ("population", "uncertainty", "extrapolation"):
            raise InputError(f"There is no map of {what}. Plot population, uncertainty or extrapolation.")
        manifest = self.layout.root / "manifest.json"
        if "uncertainty" not in self.rasters or not manifest.is_file():
            raise ResultsError(f"{self.layout.root} lacks its rasters or its manifest. Copy the whole results folder.")
        keys = read_json(manifest)["config"].get("zones", {})
        zones = [key for key in keys if (self.layout.zones / f"{key}.gpkg").is_file()]  # an export may leave some out
        with speaking(ENGLISH, self.counted), styled():
            maps = {map.title: map for map in draw_maps(self, Sites(self.counted, n_notes=0), "", zones)}
            return Picture(with_legend(maps[tr(what.capitalize())]))

    def _repr_html_(self) -> str:
        total, when = Results.total(self).iloc[0], f" on {self.date}" if self.date else ""
        interval = f"with a 95% interval of {total['q025']:,.0f} to {total['q975']:,.0f}"
        return _as_html(self.name, f"{total['mean']:,.0f} {self.counted}{when}, {interval}", self.verdict)


class UnmappedResults(OpenResults):
    """The results of a run whose layers are only survey columns. They have a posterior and a verdict, and no map."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._manifest = layout, read_json(layout.root / "manifest.json")
        self.name, self.threads = self._manifest["config"]["name"], 1

    def _refuse(self) -> NoReturn:
        raise ResultsError(
            f"{self.name} has no map, as some of its layers are only survey columns. Give each a `path`."
        )

    store = population = rasters = property(_refuse)  # type: ignore[assignment]

    def check_current(self) -> None:
        if read_json(self.layout.root / "manifest.json") != self._manifest:
            raise ResultsError(f"The results of {self.name} have changed since they were made. Run again.")

    def verdict_for(self, years: list[float]) -> Verdict:
        self.check_current()
        return read_verdict(self.layout)

    def _repr_html_(self) -> str:
        return _as_html(self.name, "a fit without a map", self.verdict)


def open(path: Place) -> OpenResults:
    """Open the results folder of a finished run, or an export."""
    return OpenResults.open(path)


def _as_html(name: str, estimate: str, verdict: Verdict) -> str:
    concerns = "".join(f"<li>{escape(finding.answer)}</li>" for finding in verdict.concerns)
    return (
        f"<p><b>{escape(name)}</b>: {escape(estimate)}</p>"
        f"<p><b>{escape(verdict.headline)}.</b> {escape(verdict.advice)}</p><ul>{concerns}</ul>"
    )
