"""From the paths, globs, zips and URLs of a config to files on this machine."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from peoplegrid.config import Config
from peoplegrid.config.layers import Source, is_url
from peoplegrid.errors import InputError
from peoplegrid.inputs import archives, downloads, formats
from peoplegrid.inputs.problems import Findings, redact

__all__ = ["File", "local_files", "locate", "pull_all", "redact", "sources"]


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # as the user knows it, without credentials

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix


def sources(section: object, name: str = "") -> Iterator[tuple[str, Source]]:
    """Every source with a path in a config or a part of one, with its key, such as `covariates.floors`."""
    if isinstance(section, Source) and section.path:
        yield name, section
    if isinstance(section, BaseModel | dict):
        for key, value in dict(section).items():
            yield from sources(value, f"{name}.{key}".lstrip("."))


def _split(path: str) -> tuple[str, str]:
    """A file or URL, and the member that is wanted if it is a zip."""
    path, mark, query = path.partition("?") if is_url(path) else (path, "", "")
    inside = re.fullmatch(r"(.*?\.zip)(?:!/?|/)(.+)", path, re.IGNORECASE)
    if inside and not os.path.isdir(inside[1]):
        return inside[1] + mark + query, inside[2]
    return path + mark + query, ""


def _matches(path: str) -> list[str]:
    if is_url(path):
        return downloads.expand(path)
    return [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))


def stored(source: Source) -> Iterator[tuple[File, str]]:
    """Each file as it is stored, downloaded if the cache lacks it, with the member that is wanted of a zip."""
    for path, sha256 in zip(source.paths, source.hashes, strict=True):
        pattern, member = _split(path)
        if not (found := _matches(pattern)):
            raise InputError(
                f"{redact(pattern)} does not exist. Check the path; in a config it is relative to that file."
            )
        for one in found:
            yield File(downloads.fetch(one, sha256) if is_url(one) else Path(one), redact(one)), member


def locate(source: Source, suffixes: tuple[str, ...] = formats.ALL) -> list[File]:
    """The files to read. From a zip whose member is not named comes its one file with one of these suffixes."""
    files = []
    for file, member in stored(source):
        if file.suffix == ".zip":
            found = archives.extract(file.path, file.name, member, suffixes)
            files += [File(path, f"{file.name}/{name}") for name, path in found.items()]
        else:
            files.append(file)
    return list({file.path: file for file in files}.values())


def with_sidecars(path: Path) -> list[Path]:
    suffixes = formats.SIDECARS.get(path.suffix.lower(), ())
    beside = [path.with_suffix(form) for suffix in suffixes for form in (suffix, suffix.upper())]
    beside += [path.with_name(path.name + suffix) for suffix in (".aux.xml", ".msk")]
    return [path, *(other for other in beside if other.exists())]


def local_files(source: Source) -> list[Path]:
    """The files whose change must trigger a rerun, cached downloads included. Uses no network, and never fails."""
    found: list[Path] = []
    for _, inner in sources(source):
        for path in inner.paths:
            pattern = _split(path)[0]
            found += downloads.cached(pattern) if is_url(pattern) else map(Path, _matches(pattern))
    return [file for path in dict.fromkeys(found) for file in with_sidecars(path)]


def pull_all(config: Config) -> None:
    """Bring the cache up to date with every URL and check every stated hash, so that later stages work offline."""
    findings = Findings()
    wanted = {
        (_split(path)[0], sha256): None
        for _, source in sources(config)
        for path, sha256 in zip(source.paths, source.hashes, strict=True)
    }
    for pattern, sha256 in wanted:
        with findings.collect():
            if is_url(pattern):
                for url in downloads.expand(pattern, refresh=True):
                    downloads.fetch(url, sha256, refresh=True)
            elif sha256:
                for path in _matches(pattern):
                    downloads.verify(Path(path), sha256, path)
    findings.raise_errors()
