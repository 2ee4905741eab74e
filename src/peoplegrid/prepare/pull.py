"""Fetching every input of a config ahead of a run, and saying which local files a stage depends on."""

from pathlib import Path

from peoplegrid.config import Config
from peoplegrid.config.sources import Source, is_url, sources
from peoplegrid.core.errors import PeoplegridError
from peoplegrid.core.findings import Findings
from peoplegrid.io.fetch import tracking
from peoplegrid.io.locate import Address, addresses


def local_files(source: Source) -> list[Path]:
    """The files whose change must trigger a rerun, cached downloads included. Uses no network, and never fails."""
    paths = [path for _, inner in sources(source) for path in inner.paths]
    return list(dict.fromkeys(file for path in paths for file in tracking.files_read(path)))


def versions(section: object) -> dict[Path, tuple[int, int]]:
    """The size and time of each local file behind a config or a part of one."""
    found = {file: file.stat() for _, source in sources(section) for file in local_files(source)}
    return {file: (stat.st_size, stat.st_mtime_ns) for file, stat in found.items()}


def pull_all(config: Config) -> None:
    """Bring the cache up to date with every URL and check every stated hash, so that later stages work offline."""
    findings, some_left_remote = Findings(), False
    wanted: dict[tuple[str, str | None], list[str]] = {}  # the entries of the config that name each file
    for key, source in sources(config):
        if source.sha256 or any(map(is_url, source.paths)):
            with findings.collect():
                for address in addresses(source, refresh=True):
                    wanted.setdefault((address.path, address.sha256), []).append(f"`{key}.path`")
    for (path, sha256), entries in wanted.items():
        try:
            some_left_remote |= not tracking.update(Address(path, "", sha256))
        except PeoplegridError as error:
            findings.errors.append(f"{error} The config names it in {', '.join(dict.fromkeys(entries))}.")
    findings.raise_errors()
    if some_left_remote:
        from peoplegrid.prepare.gather import pull_study_area

        pull_study_area(config)
