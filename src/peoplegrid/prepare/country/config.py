"""Asking the servers in sources.yaml what they have of a country, and filling in its config."""

import datetime
import functools
import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import yaml

from peoplegrid.core.errors import InputError
from peoplegrid.io.fetch import web
from peoplegrid.io.fetch.transfers import NotFound, retried

log = logging.getLogger(__name__)

SOURCES, TEMPLATE = Path(__file__).with_name("sources.yaml"), Path(__file__).with_name("config.yaml.jinja")
LEVELS = range(3)  # the country, and two levels of its divisions
CODES = "Give the three letters of ISO 3166-1, such as MWI for Malawi"


@dataclass(frozen=True)
class Maker:
    urls: dict[str, str]  # by the names of its files
    found: set[str]  # the names of those that its server has
    credit: str


def country_config(code: str) -> str:
    """The text of a config. Nothing is downloaded but the records of the boundaries."""
    if not re.fullmatch("[A-Z]{3}", code := code.strip().upper()):
        raise InputError(f"`{code}` is not a country's code. {CODES}.")
    sources = yaml.safe_load(SOURCES.read_text(encoding="utf-8"))
    boundaries, credits = _boundaries(sources["boundaries"], code)
    makers = {name: _maker(name, entry, code) for name, entry in sources["layers"].items()}
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)  # without escapes for HTML
    template = environment.from_string(TEMPLATE.read_text(encoding="utf-8"))
    today = datetime.date.today()
    return template.render(makers, makers=makers, code=code, boundaries=boundaries, credits=credits, today=today)


def _boundaries(entry: dict[str, str], code: str) -> tuple[dict[int, str], dict[str, str]]:
    """The URL of each level that the country has, and the credits."""
    urls, credits = {}, {}
    moved = f"If the records have moved, correct `boundaries` in {SOURCES}."
    for level in LEVELS:
        url = entry["record"].format(ISO=code, level=level)
        try:
            record = retried(functools.partial(_read_json, url))
            urls[level], credits[f"adm{level}"] = record["gjDownloadURL"], entry["credit"].format_map(record)
        except NotFound:
            if not level:
                raise InputError(f"There are no boundaries of `{code}` at {url}. {CODES}. {moved}") from None
            log.warning("%s has no boundaries of level %s, so the config has none.", code, level)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{url} is not the record of one country's boundaries. {CODES}. {moved}") from None
    return urls, credits


def _read_json(url: str) -> Any:
    with web.opened(url) as (_, chunks):
        return json.loads(b"".join(chunks))


def _maker(maker: str, entry: dict[str, Any], code: str) -> Maker:
    urls = {name: (entry["folder"] + file).format(ISO=code, iso=code.lower()) for name, file in entry["files"].items()}
    found = set()
    for name, url in urls.items():
        try:
            retried(functools.partial(web.version, url))
            found.add(name)
        except NotFound:
            log.warning(
                "%s was not found, so the config does without it if it can. If it has moved, correct "
                "`layers.%s.files.%s` in %s.",
                url,
                maker,
                name,
                SOURCES,
            )
    return Maker(urls, found, entry["credit"])
