"""Downloading into the cache. Each URL has a folder with the file, and a record that is written after it."""

import filecmp
import hashlib
import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from types import ModuleType

from peoplegrid.core import cache
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import atomic, read_json, remove, sha256_of, write_json
from peoplegrid.core.redaction import redact
from peoplegrid.io import formats
from peoplegrid.io.fetch import buckets, web
from peoplegrid.io.fetch.transfers import CHUNK, PassingFault, Record, retried

log = logging.getLogger(__name__)

HUGE = 64 * 2**20  # bytes past which a GeoTIFF or GeoParquet file is read only over the study area
OPTIONAL_PARTS = (".prj", ".cpg")


def service(url: str) -> ModuleType:
    """The module that has `version`, `opened` and `ranges` for this kind of URL."""
    return web if url.lower().startswith(("http://", "https://")) else buckets


def folder_of(url: str) -> Path:
    return cache.entry("downloads", url)


def recorded(url: str) -> Record | None:
    path = folder_of(url) / "record.json"
    record = Record(**read_json(path)) if path.exists() else None
    return None if record and record.sha256 and not _file(url, record).exists() else record


def listed(pattern: str) -> list[str]:
    """The URLs that a URL or glob gave when it was last expanded."""
    listing = folder_of(pattern) / "listing.json"
    return read_json(listing) if listing.exists() else [pattern]


def cached_files(url: str) -> list[Path]:
    """A download with its sidecars, or the record of a file that was left remote."""
    if not (record := recorded(url)):
        return []
    return sorted(_file(url, record).parent.iterdir()) if record.sha256 else [folder_of(url) / "record.json"]


def expand(url: str, refresh: bool = False) -> list[str]:
    """The URLs that match a glob in cloud storage. Web servers cannot list their files."""
    if service(url) is web or "*" not in url:
        return [url]
    listing = folder_of(url) / "listing.json"
    if not listing.exists() or refresh:
        try:
            found = retried(lambda: buckets.matches(url))
        except InputError as error:
            if not listing.exists():
                raise
            log.warning("Using the cached list of files, which could not be compared with its source. %s", error)
        else:
            with cache.locked(folder_of(url)):
                write_json(listing, found)
    return listed(url)


def fetch(url: str, sha256: str | None = None) -> Path:
    """The cached file. The network is used only if the cache lacks it."""
    record = recorded(url)
    if not record or not record.sha256 or sha256 not in (None, record.sha256):
        record = refresh(url, sha256, whole=True)
    return _file(url, record)


def refresh(url: str, sha256: str | None = None, whole: bool = False) -> Record:
    """Download a file if it is new or has changed. One to read in part is only recorded, unless wanted `whole`."""
    whole = whole or bool(sha256)
    with cache.locked(folder_of(url)):
        old = recorded(url)
        if old and sha256 and old.sha256 == sha256:
            return old
        if not old or sha256 or (whole and not old.sha256):
            return retried(lambda: _download(url, old, sha256, whole))
        try:
            if (version := _version(url, old.name)) and version == old.version:
                return old
            if not version:  # only the content can tell whether it has changed
                return retried(lambda: _download(url, old, None, bool(old.sha256)))
        except InputError as error:
            log.warning("Using the cached copy, which could not be compared with its source. %s", error)
            return old
        return retried(lambda: _download(url, old, None, bool(old.sha256)))


def verify(path: Path, expected: str | None, name: str) -> str:
    """The hash of a file followed by its other parts, such as a shapefile's .dbf. It must be the expected one."""
    parts = [path]
    for suffix in formats.SIDECARS.get(path.suffix.lower(), ()):
        parts += [part for part in map(path.with_suffix, (suffix, suffix.upper())) if part.exists()][:1]
    found = sha256_of(path) if len(parts) == 1 else _sha256_of_joined(parts)
    if expected in (None, found):
        return found
    if len(parts) > 1 and expected == sha256_of(path):
        raise InputError(
            f"The `sha256` of {redact(name)} is that of its {path.suffix} alone, and must also cover its "
            f"{', '.join(part.suffix for part in parts[1:])}. If those are right, set `sha256` to {found}."
        )
    raise InputError(
        f"{redact(name)} has sha256 {found}, not {expected}: it has changed or is damaged. "
        "If the new file is right, update `sha256`."
    )


def _sha256_of_joined(parts: list[Path]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        with part.open("rb") as file:
            while chunk := file.read(CHUNK):
                digest.update(chunk)
    return digest.hexdigest()


def _file(url: str, record: Record) -> Path:
    return folder_of(url) / "content" / record.name


def _sidecar_urls(url: str, name: str) -> dict[str, str]:
    """By suffix, where the other parts of a file lie."""
    (address, mark, query), own = url.partition("?"), Path(name).suffix
    suffixes = formats.SIDECARS.get(own.lower(), ())
    if not address.endswith(own):
        if needed := [suffix for suffix in suffixes if suffix not in OPTIONAL_PARTS]:
            raise InputError(
                f"{redact(url)} gives {name} without its {', '.join(needed)}. Use a URL that ends in {own}, or a zip."
            )
        return {}
    stem = address.removesuffix(own)
    return {suffix: stem + (suffix.upper() if own.isupper() else suffix) + mark + query for suffix in suffixes}


@contextmanager
def _skipped_if_optional(suffix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if isinstance(error, PassingFault) or suffix not in OPTIONAL_PARTS:
            raise


def _version(url: str, name: str) -> str | None:
    versions = [service(url).version(url)]
    for suffix, other in _sidecar_urls(url, name).items():
        with _skipped_if_optional(suffix):
            versions.append(service(url).version(other))
    return _joined(versions)


def _joined(versions: list[str | None]) -> str | None:
    """The version of a file with its sidecars, which is unknown if that of any of them is."""
    return ", ".join(map(str, versions)) if all(versions) else None


def _is_read_in_part(url: str, record: Record) -> bool:
    if not record.version:  # parts of different versions could not be told apart
        return False
    suffix, is_huge = Path(record.name).suffix.lower(), (record.size or 0) > HUGE
    if suffix in formats.PARQUET and service(url) is buckets:
        return True  # a collection can be huge though each of its files is small
    return record.in_parts and is_huge and suffix in (".tif", ".tiff", *formats.PARQUET)


def _download(url: str, old: Record | None, sha256: str | None, whole: bool) -> Record:
    folder = folder_of(url)
    with service(url).opened(url) as (record, chunks):
        if whole or not _is_read_in_part(url, record):
            with atomic(folder / "content") as scratch:
                scratch.mkdir()
                record = _save_with_sidecars(url, record, chunks, scratch / record.name)
                record = replace(record, sha256=verify(scratch / record.name, sha256, url))
                _keep_times(folder / "content", scratch)
                if old and old.sha256 != record.sha256:
                    remove(folder / "record.json")  # so that a kill cannot leave it beside other content
    if record != old:
        remove(folder / "clips")
        write_json(folder / "record.json", asdict(record))
    return record


def _save_with_sidecars(url: str, record: Record, chunks: Iterator[bytes], path: Path) -> Record:
    others, versions = _sidecar_urls(url, record.name), [record.version]
    _save(url, record, chunks, path)
    for suffix, other in others.items():
        with _skipped_if_optional(suffix), service(url).opened(other) as (part, part_chunks):
            _save(other, part, part_chunks, path.with_suffix(suffix))
            versions.append(part.version)
    return replace(record, version=_joined(versions), size=sum(file.stat().st_size for file in path.parent.iterdir()))


def _save(url: str, record: Record, chunks: Iterator[bytes], path: Path) -> None:
    from tqdm import tqdm

    log.info("Downloading %s", redact(url))
    bar = tqdm(desc=record.name, total=record.size, unit="B", unit_scale=True, delay=2, disable=None, file=sys.stderr)
    with bar, path.open("wb") as file:
        for chunk in chunks:
            bar.update(file.write(chunk))


def _keep_times(old: Path, new: Path) -> None:
    """A file that was downloaded again and has not changed must not cause a rerun."""
    for file in new.iterdir():
        if (before := old / file.name).exists() and filecmp.cmp(before, file, shallow=False):
            shutil.copystat(before, file)
