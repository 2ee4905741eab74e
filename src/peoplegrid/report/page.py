"""The report stage: report.html, methods.html, README.md and stac.json."""

import math
import re
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape
from scipy.special import ndtr

from peoplegrid.age_sex.bands import OPEN
from peoplegrid.config import Config
from peoplegrid.config.model import Model
from peoplegrid.core.dates import as_date
from peoplegrid.core.files import atomic, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.geo.crs import parse_crs
from peoplegrid.language import current, retell, speaking, tr
from peoplegrid.prepare.overview import grid_size
from peoplegrid.query.options import Counting
from peoplegrid.query.verdict import Verdict, keep_with_store
from peoplegrid.query.zones import whole_grid
from peoplegrid.report import figures
from peoplegrid.report.checks import judge
from peoplegrid.report.contents import entries, in_markdown, stac_item
from peoplegrid.report.facts import Facts
from peoplegrid.report.map_files import save_maps
from peoplegrid.report.maps import Map, draw_maps
from peoplegrid.report.methods import methods_context
from peoplegrid.report.sensitivity import zone_moves
from peoplegrid.report.sites import FEWEST
from peoplegrid.report.variants import variant_changes

MOST_ROWS = 60  # of any table; the files have the rest
FAN_YEARS, FAN_DATES = 10, 11  # the fan chart reaches at least this far from the survey, through this many dates
MISSING = "–"


def write_report(config: Config, layout: Layout) -> None:
    facts = Facts.of_run(config, layout)
    save_maps(write_pages(facts, judge(facts)), layout.maps)


def write_pages(facts: Facts, verdict: Verdict) -> list[Map]:
    """Returns the maps that the report shows."""
    keep_with_store(verdict, facts.layout)
    files, root = entries(facts), facts.layout.root
    write_json(root / "stac.json", stac_item(facts, verdict, files))
    context = {"facts": facts, "config": facts.config, "total": facts.total, "verdict": verdict, "files": files}
    context |= {"people": facts.sites.counted, "about": facts.about}
    _write_page("README.md", root, context | {"grid": _grid(facts)})  # in English, as the files that it lists are
    with speaking(facts.config.language, facts.sites.counted), figures.styled():
        context |= {"grid": _grid(facts), "language": facts.config.language, "units": tr(facts.units)}
        _write_page("methods.html", root, context | methods_context(facts))
        results = facts.results
        maps = draw_maps(results, facts.sites, tr(facts.units), facts.zones) if results else []
        context["maps"] = maps
        _write_page("report.html", root, context | _ages(facts) | _forecast(facts) | _validation(facts) | _model(facts))
    return maps


def _write_page(name: str, root: Path, context: dict[str, Any]) -> None:
    with atomic(root / name) as scratch:
        scratch.write_text(templates().get_template(name).render(context), encoding="utf-8")


def _grid(facts: Facts) -> dict[str, Any] | None:
    if facts.results is None:
        return None
    store = facts.results.store
    return {"size": retell(grid_size(store.grid)), "crs": parse_crs(store.grid.crs).name, "settled": store.n_settled}


def _ages(facts: Facts) -> dict[str, Any]:
    shares, columns = facts.table("age_sex/pyramid"), ["mean", "q025", "q975"]
    if shares is None:
        return {"pyramid": None}
    bands = shares.drop_duplicates("band").set_index("band")  # the first rows are the whole area's
    bands[columns] = 100 * bands[columns] if facts.totals is None else facts.totals[columns]
    return {"pyramid": figures.pyramid(bands, tr("% of people") if facts.totals is None else tr("People"))}


def _forecast(facts: Facts) -> dict[str, Any]:
    results = facts.results
    if results is None or (forecast := results.store.forecast) is None:
        return {"forecast": None}
    surveyed, target = float(forecast.surveyed), float(forecast.target)
    end = min(max(target, surveyed + FAN_YEARS), float(forecast.span[1]))
    years = np.unique([*np.linspace(min(surveyed, target), end, FAN_DATES), surveyed, target])
    draws = results.draw(results.zones(whole_grid(results.store.grid)), Counting(year=years.tolist()))[0]
    later, pyramids = target if target > surveyed + 1 else end, None
    if results.store.shares:
        bands = pd.DataFrame(results.store.shares.bands).replace({"end": {OPEN: np.nan}})
        then, now = (results.total(group=results.bands, year=year) for year in (surveyed, later))
        pyramids = figures.pyramid(bands.join(now[["mean", "q025", "q975"]]), tr("People"), then["mean"])
    new_years = np.arange(math.floor(surveyed) + 1, math.floor(end) + 1)
    listed = sorted({surveyed, target, *new_years[:: len(new_years) // (FAN_YEARS + 1) + 1].tolist()})
    totals = results.total(year=listed)
    return {
        "forecast": {
            "totals": totals.assign(date=[current().date(date.fromisoformat(day)) for day in totals["date"]]),
            "fan": figures.fan(draws["year"].to_numpy(), draws.to_numpy(), target, tr("People")),
            "pyramids": pyramids,
            "surveyed": as_date(surveyed),
            "later": as_date(later),
            "has_cohorts": results.store.rates is not None,
            "has_totals": bool(facts.config.projection and facts.config.projection.totals),
        }
    }


def _validation(facts: Facts) -> dict[str, Any]:
    metrics = facts.table("validation/metrics")
    if metrics is None:
        return {"metrics": None}
    if facts.is_public:
        return {"metrics": metrics}
    metrics = metrics[metrics.variant == facts.config.mapped_variant]
    return {
        "metrics": metrics.sort_values("by", key=lambda by: by != "all", kind="stable"),
        "scatter": figures.observed_against_predicted(facts.sites),
        "coverage": figures.coverage(metrics[metrics.by == "all"], facts.sites),
    } | _residuals(facts)


def _residuals(facts: Facts) -> dict[str, Any]:
    layers, regions = (facts.table(f"validation/residuals_by_{name}") for name in ("layer", "region"))
    assert layers is not None
    charts = {"by_layer": figures.residuals_by_layer(layers), "n_layers": layers.layer.nunique(), "by_region": None}
    if regions is not None:
        mean, se = regions["mean"], regions.se
        is_off = 2 * ndtr(-mean.abs() / se) < figures.BY_CHANCE / len(regions)
        charts["by_region"] = figures.intervals(regions.assign(q025=mean - 2 * se, q975=mean + 2 * se, marked=is_off))
    return charts


def program_name(model: Model) -> str | None:
    """That of the file of a Stan program of one's own, without its folder."""
    return Path(model.program.paths[0]).name if model.program else None


def _model(facts: Facts) -> dict[str, Any]:
    summary, priors, effects = (facts.table(f"model/{name}") for name in ("summary", "priors", "effects"))
    assert summary is not None and effects is not None
    if priors is None:  # a program of one's own has none; nor has an export, since some are centred on the survey
        table = summary.assign(prior_q025=np.nan, prior_q975=np.nan)
    else:
        table = summary.merge(priors.set_index("parameter").add_prefix("prior_").reset_index(), how="left")
    table["low"], table["high"] = table[["q025", "prior_q025"]].min(axis=1), table[["q975", "prior_q975"]].max(axis=1)
    intercepts = facts.table("model/intercepts")
    has_intercepts = intercepts is not None and len(intercepts)
    return {
        "parameters": table,
        "has_priors": priors is not None,
        "program": program_name(facts.config.model),
        "effects": figures.effects(effects) if len(effects) else None,
        "intercepts": figures.intervals(intercepts, as_factors=True) if has_intercepts else None,
    }


def rounded(value: float, total: pd.Series) -> str:
    """To the digits that the total's interval supports."""
    width = total.q975 - total.q025
    return _number(round(value, -max(0, math.floor(math.log10(max(width, 1))) - 1)))


def _number(value: Any, form: str = ",.0f") -> str:
    if value is None or pd.isna(value):
        return MISSING
    english = re.sub(r"^-(?=[0.]+%?$)", "", format(value, form))  # what rounds to zero has no sign
    return current().number(english).replace("-", "−")


def _in_html(message: str, plural: str | None = None, /, **values: Any) -> Markup:
    """A message may hold markup. The text that fills it may not."""
    return Markup(
        tr(
            message,
            plural,
            **{name: escape(value) if isinstance(value, str) else value for name, value in values.items()},
        )
    )


def templates(*folders: Path) -> jinja2.Environment:
    """The report's templates and filters, and any templates in `folders`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), *folders]),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "n": _number,
        "rounded": rounded,
        "retold": retell,
        "in_markdown": in_markdown,
        "rows": lambda table: table.head(MOST_ROWS).to_dict("records"),
    }
    environment.globals |= {
        "tr": _in_html,
        "program_name": program_name,
        "variant_changes": variant_changes,
        "zone_moves": zone_moves,
        "MOST_ROWS": MOST_ROWS,
        "MOST_PANELS": figures.MOST_PANELS,
        "MOST_RESIDUAL_PANELS": figures.MOST_RESIDUAL_PANELS,
        "FEWEST": FEWEST,
    }
    return environment
