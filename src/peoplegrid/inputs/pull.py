"""Fetching every input of a config ahead of a run, and saying which local files a stage depends on."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from peoplegrid.config import Config
from peoplegrid.config.layers import Source, is_url
from peoplegrid.inputs import downloads
from peoplegrid.inputs.locate import addresses, local_matches, split, with_sidecars
from peoplegrid.inputs.problems import Findings


def sources(section: object, name: str = "") -> Iterator[tuple[str, Source]]:
    """Every source with a path in a config or a part of one, with its key, such as `covariates.floors`."""
    if isinstance(section, Source) and section.path:
        yield name, section
    if isinstance(section, BaseModel | dict):
        for key, value in dict(section).items():
            yield from sources(value, f"{name}.{key}".lstrip("."))


def unmapped_layers(config: Config) -> list[str]:
    """The layers that are survey columns alone. A map is made only if there are none."""
    layers = [("exposure", config.exposure), ("settlement", config.settlement), ("regions", config.regions)]
    return [name for name, layer in [*layers, *config.covariates.items()] if layer and not layer.path]


def local_files(source: Source) -> list[Path]:
    """The files whose change must trigger a rerun, cached downloads included. Uses no network, and never fails."""
    found: list[Path] = []
    for _, inner in sources(source):
        for path in inner.paths:
            pattern = split(path)[0]
            found += downloads.records(pattern) if is_url(pattern) else map(Path, local_matches(pattern))
    return [file for path in dict.fromkeys(found) for file in with_sidecars(path)]


def pull_all(config: Config) -> None:
    """Bring the cache up to date with every URL and check every stated hash, so that later stages work offline."""
    findings, some_left_remote = Findings(), False
    wanted: dict[tuple[str, str | None], None] = {}  # a set that keeps its order
    for _, source in sources(config):
        if source.sha256 or any(map(is_url, source.paths)):
            with findings.collect():
                wanted |= {(address.path, address.sha256): None for address in addresses(source, refresh=True)}
    for path, sha256 in wanted:
        with findings.collect():
            if is_url(path):
                some_left_remote |= downloads.refresh(path, sha256).sha256 is None
            elif sha256:
                downloads.verify(Path(path), sha256, path)
    findings.raise_errors()
    if some_left_remote:
        from peoplegrid.inputs.gather import pull_study_area

        pull_study_area(config)
