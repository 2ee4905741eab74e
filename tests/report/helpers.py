import base64
import html
import re
from collections import defaultdict
from pathlib import Path

import yaml

from peoplegrid.age_sex.stage import fit_age_sex
from peoplegrid.config.load import load_config
from peoplegrid.config.root import may_map_households
from peoplegrid.core.layout import Layout
from peoplegrid.households.stage import write_households
from peoplegrid.model.fit import fit
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.plan import plan
from peoplegrid.prepare.stage import prepare
from peoplegrid.query.stage import write_zones
from peoplegrid.report.checks import judge
from peoplegrid.report.facts import Facts
from peoplegrid.report.manifest import write_manifest
from peoplegrid.report.page import write_report
from peoplegrid.report.sensitivity import write_sensitivity
from peoplegrid.report.sites import Sites
from peoplegrid.validate.folds import run_batch
from peoplegrid.validate.stage import write_tables
from peoplegrid.validate.variants import fit_variant


def facts_of(results):
    return Facts(load_config(results.parent / "config.yaml"), Layout(results), Sites.load(Layout(results)))


def unpacked(page):
    """A page's text, with its charts decoded and the bitmaps inside them taken out."""
    text = re.sub(
        r"data:image/svg\+xml;base64,([^\"]+)", lambda found: base64.b64decode(found[1]).decode(), page.read_text()
    )
    return re.sub(r"data:image/png;base64,[^\"]+", "", text)


def note_of(results):
    """The text of the methods note as it is read, on one line."""
    body = (results / "methods.html").read_text().split("</head>")[1]
    return re.sub(r"[ \n]+", " ", html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"</?(b|i|code)>", "", body))))


def reported(path, content):
    """Write a config and run the workflow's stages in this process. Returns the config and the layout."""
    path.write_text(yaml.safe_dump(content))
    config = load_config(path)
    layout = Layout(Path(config.output)).published
    for stage in (prepare, fit, *[fit_age_sex] * (config.age_sex is not None)):
        stage(config, layout, 1)
    if may_map_households(config):
        write_households(config, layout)
    if config.validation.folds:
        for variant in config.variants:
            run_batch(config, layout, variant, 0, 1, 1)
        write_tables(config, layout)
    for variant in config.validation.variants:
        fit_variant(config, layout, variant, 1)
    for stage in (plan, assemble):
        stage(config, layout, 1)
    if config.validation.variants:
        write_sensitivity(config, layout, 1)
    for key in config.zones:
        write_zones(config, layout, key, 1, judge(Facts.of_run(config, layout)))
    write_manifest(config, layout, defaultdict(list))
    write_report(config, layout)
    return config, layout
