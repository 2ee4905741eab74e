"""What `peoplegrid.open` gives: a run's results, with the questions of `query` and of `planning` as keywords."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd

from peoplegrid.core.errors import InputError
from peoplegrid.language import speaking
from peoplegrid.planning.answer import Answer, answer
from peoplegrid.planning.options import FILES, CampaignCounting, CampaignQuestion
from peoplegrid.planning.sets import ZoneSet
from peoplegrid.planning.subtotals import with_subtotals
from peoplegrid.planning.workbook import write_answer
from peoplegrid.query.formats import check_format
from peoplegrid.query.inputs import refuse_to_overwrite
from peoplegrid.query.options import parse_options
from peoplegrid.query.results import Place, Results
from peoplegrid.query.zones import whole_grid

if TYPE_CHECKING:
    import xarray


class OpenResults(Results):
    """The results of one run, to ask how many people live in any zones.

    `zones` is the path of a vector file, a table with coordinates or a raster of ids; a GeoDataFrame, GeoSeries or
    DataFrame; or shapely shapes or GeoJSON in longitude and latitude. Options are the fields of `CampaignQuestion`.
    """

    def aggregate(self, zones: Any, id: str | list[str] | None = None, **options: Any) -> gpd.GeoDataFrame:
        """Summaries of the people in each zone, with its attributes and shape.

        They are also written to `output`, in the format of its ending. `save_minutes` is a GeoTIFF for travel times.
        """
        return self.answer(zones, id=id, **options).as_asked()

    def total(self, **options: Any) -> gpd.GeoDataFrame:
        """The same summaries of the whole mapped area."""
        return self.answer(whole_grid(self.store.grid), True, **options).as_asked()

    def draws(
        self, zones: Any, id: str | list[str] | None = None, *, expected: bool = False, **options: Any
    ) -> "xarray.DataArray":
        """Joint draws of people, zone × draw. With `by` and lists, zone × class × group × year × draw.

        `expected` leaves out count noise, so that the parts of a zone add up to it in every draw.
        """
        counting = parse_options(CampaignCounting, options | {"id": id})
        made = ZoneSet.read(zones, self.store.grid, counting).zones
        made = with_subtotals(made) if counting.subtotals else made
        return self.draw(made, counting, self.cross(made, counting), expected=expected)

    def answer(
        self,
        zones: Any,
        is_whole_map: bool = False,
        /,
        output: Place | None = None,
        save_minutes: Place | None = None,
        **options: Any,
    ) -> Answer:
        """All that lies behind the table of `aggregate`."""
        question = parse_options(CampaignQuestion, options)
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
