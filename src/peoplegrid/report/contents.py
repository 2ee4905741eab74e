"""The files of a results folder: what each holds, and the STAC item that lists them."""

import datetime
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import rasterio
import shapely
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from shapely.affinity import translate

from peoplegrid.geo.crs import LONLAT, bounds_in, parse_crs
from peoplegrid.geo.grid import Grid
from peoplegrid.query.results import ABOUT_KEY
from peoplegrid.query.verdict import Verdict
from peoplegrid.report.facts import Facts

MEDIA = {
    "tif": "image/tiff; application=geotiff; profile=cloud-optimized",
    "gpkg": "application/geopackage+sqlite3",
    "csv": "text/csv",
    "json": "application/json",
    "nc": "application/netcdf",
    "html": "text/html",
    "md": "text/markdown",
}
PAGES = {  # they show the survey, except in an export
    "report.html": "The estimate, how far to trust it, and every check",
    "methods.html": "The methods note: how the estimates were made, their limits, and how to cite them",
}
GUIDES = {"README.md": "This guide", "stac.json": "A STAC item, for catalogues"}
FILES = {
    "store/": "All that a query needs",
    "model/summary.csv": "Each parameter's posterior and convergence",
    "model/priors.csv": "Each parameter's prior",
    "model/effects.csv": "Each layer's effect on log density",
    "model/screening.csv": "What each layer adds to predictions out of sample, and its near-copies",
    "model/draws.nc": "Draws of the parameters, for ArviZ",
    "model/diagnostics.json": "The method of the fit, and its checks",
    "model/survey.json": "The survey's size and date; except in an export, its own estimate of the total",
    "age_sex/pyramid.csv": "Shares of age-sex bands by region and settlement type",
    "age_sex/summary.csv": "Parameters of the age-sex model",
    "age_sex/diagnostics.json": "Convergence of the age-sex model",
    "households/summary.csv": "Mean household size, and the parameters of its model",
    "validation/metrics.csv": "Errors and coverage out of sample",
    "validation/comparison.csv": "The model variants and their stacking weights",
    "validation/sensitivity.csv": "How far each variant moves the total and each zone",
    "validation/checks.csv": "Statistics of the counts beside those of simulated surveys",
    "validation/neighbours.csv": "Errors and coverage of sums of neighbouring clusters, out of sample",
    "validation/spatial.csv": "Correlation between the errors of neighbours",
    "manifest.json": "Inputs, settings and software versions",
    "timings.csv": "Seconds and memory of each stage",
}
CONFIDENTIAL = {
    "validation/predictions.csv": "each cluster's count and its prediction out of sample",
    "validation/predictions_by_region.csv": "the same with whole regions left out",
    "validation/chance_by_region.csv": "the standard errors of their bias and coverage",
    "validation/clusters.gpkg": "each cluster's density, residual and influence, and whether its count is suspect",
    "validation/residuals_by_layer.csv": "mean residuals along each layer",
    "validation/residuals_by_region.csv": "mean residuals in each region",
    "model/covariates.csv": "each cluster's count and the values of its layers",
    "model/intercepts.csv": "the effect of each region, and of each class of `effects`",
    "calibration.csv": "each factor by which calibration scaled the map",
    "model/own_parameters.csv": "the posterior of the further parameters of `model.program`",
    "model/details.nc": "draws of those effects and parameters, and each cluster's log likelihood, for ArviZ",
    "model/posterior/": "the fit as prediction reads it",
    "model/prior/": "the same for the prior",
    "households/checks.csv": "fitted against counted households, in small and large clusters",
    "households/diagnostics.json": "how the fit of household size ended, and the clusters that it left out",
    "households/rates/": "that fit as prediction reads it",
    "work/": "the prepared survey, folds, tiles and logs",
}


@dataclass(frozen=True)
class Entry:
    path: str
    holds: str
    is_confidential: bool = False


def entries(facts: Facts) -> list[Entry]:
    root, found = facts.layout.root, [Entry(*page, facts.shows_survey) for page in PAGES.items()]
    found += [Entry(*guide) for guide in GUIDES.items()]
    for layer, path in facts.results.rasters.items() if facts.results else ():
        with rasterio.open(path) as raster:
            coarse = re.match(r"x(\d+)", layer)
            side = f", in blocks of {coarse[1]} × {coarse[1]} cells" if coarse else ""
            found.append(Entry(path.relative_to(root).as_posix(), raster.descriptions[0] + side))
    for key in facts.zones:
        found += [
            Entry(f"zones/{key}.csv", f"{facts.sites.counted.title()} in each {key}, with intervals"),
            Entry(f"zones/{key}.gpkg", "The same with outlines, styled for QGIS"),
        ]
    found += [Entry(path, holds) for path, holds in FILES.items() if (root / path).exists()]
    places = {path: root / path for path in CONFIDENTIAL} | {"work/": facts.layout.work}
    return found + [Entry(path, holds, True) for path, holds in CONFIDENTIAL.items() if places[path].exists()]


def stac_item(facts: Facts, verdict: Verdict, files: list[Entry]) -> dict[str, Any]:
    """`datetime` is the map's date where the config gives one, and otherwise when the item was made."""
    config, about, now = facts.config, facts.about, datetime.datetime.now(datetime.UTC)
    when = facts.date or now
    properties: dict[str, Any] = {
        "title": about.title,
        "description": f"Modelled number of {facts.sites.counted} with 95% intervals. "
        f"{verdict.headline}. {verdict.advice}",
        "datetime": f"{when:%Y-%m-%dT%H:%M:%SZ}",
        "created": f"{now:%Y-%m-%dT%H:%M:%SZ}",
        "peoplegrid:date": facts.date and facts.date.isoformat(),
        "peoplegrid:counted": facts.sites.counted,
        ABOUT_KEY: about.given,
        **verdict.as_properties(),
    }
    if about.publisher:
        contact = {"description": in_markdown(about.contact)} if about.contact else {}
        properties["providers"] = [{"name": about.publisher, "roles": ["producer", "licensor"]} | contact]
    assets: dict[str, dict[str, Any]] = {
        file.path: {
            "href": f"./{quote(file.path)}",
            "title": file.holds,
            "type": MEDIA[file.path.rsplit(".", 1)[1]],
            "roles": ["data" if file.path.startswith(("rasters/", "zones/")) else "metadata"],
        }
        for file in files
        if not (file.is_confidential or file.path.endswith("/") or file.path == "stac.json")
    }
    item: dict[str, Any] = {
        "type": "Feature",
        "stac_version": "1.1.0",
        "id": config.name,
        "geometry": None,
        "links": [],
    }
    if about.licence:
        properties["license"] = spdx_identifier(about.licence) or "other"
        # To STAC, "other" without a link to the terms means that no use is allowed. The README states them.
        item["links"].append({"rel": "license", "href": "./README.md", "type": MEDIA["md"], "title": about.licence})
    if facts.results and facts.total is not None:
        grid, crs = facts.results.store.grid, parse_crs(facts.results.store.grid.crs)
        code = crs.to_authority()
        properties |= {"proj:code": code and ":".join(code), "proj:wkt2": crs.to_wkt()}
        properties |= {f"peoplegrid:total_{name}": round(facts.total[name]) for name in ("mean", "q025", "q975")}
        for path in (path for path in assets if path.endswith(".tif")):
            with rasterio.open(facts.layout.root / path) as raster:
                band = {"data_type": raster.dtypes[0], "nodata": raster.nodata, "unit": raster.units[0]}
                assets[path] |= band | {"proj:shape": raster.shape, "proj:transform": raster.transform[:6]}
        item |= footprint(grid) | {
            "stac_extensions": ["https://stac-extensions.github.io/projection/v2.0.0/schema.json"]
        }
    return item | {"properties": properties, "assets": assets}


def spdx_identifier(licence: str) -> str | None:
    """That of a licence which is named by it, in any letter case and with or without its hyphens: `cc by 4.0`."""
    try:
        return canonicalize_license_expression(re.sub(r"[^\w.+]+", "-", licence))
    except InvalidLicenseExpression:
        return None


def in_markdown(text: str) -> str:
    """A user's text, which must not be taken for a link, a tag or emphasis."""
    return re.sub(r"[\\`*<\[]", r"\\\g<0>", text)


def footprint(grid: Grid) -> dict[str, Any]:
    """As GeoJSON asks, a box across the antimeridian is cut in two, and its west is greater than its east."""
    west, south, east, north = bounds_in(grid, LONLAT)
    box, world = shapely.box(west, south, east, north), shapely.box(-180, -90, 180, 90)
    parts = [part for turn in (-360, 0, 360) if (part := translate(box, turn) & world).area]
    bbox = [(west + 180) % 360 - 180, south, 180 - (180 - east) % 360, north]
    return {"geometry": shapely.orient_polygons(shapely.union_all(parts)).__geo_interface__, "bbox": bbox}
