"""Putting a complete build in the place of the earlier results, and keeping the user's own files out of harm's way."""

import logging
import os
import re
import shutil
import signal
import threading
from collections.abc import Iterable
from pathlib import Path

from peoplegrid.config import Config
from peoplegrid.config.root import unmapped_layers
from peoplegrid.config.sources import sources
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import read_json, remove, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.prepare.pull import local_files

log = logging.getLogger(__name__)

PAGES = ("timings.csv", "manifest.json", "README.md", "stac.json", "report.html")
SIDECARS = (".aux.xml", ".ovr", "-wal", "-shm")  # a GIS leaves these beside a file, and they go stale with it
SWAPPING = threading.Lock()  # held while the results are neither the old set nor the new


def parts(config: Config) -> list[Path]:
    """The files and folders of a config's results. Each is replaced as a whole, and they arrive in this order."""
    names = ["model"]
    if config.age_sex:
        names.append("age_sex")
    if config.validation.folds:
        names.append("validation")
    if not unmapped_layers(config):
        names += ["rasters", *(f"zones/{key}.{suffix}" for key in config.zones for suffix in ("csv", "gpkg")), "store"]
    return [Path(name) for name in (*names, *PAGES)]


def pattern(config: Config) -> str:
    """A regular expression for the paths of the published files."""
    inside = {"rasters": re.escape(f"/{config.name}_gridded") + r"[^/]*\.(?:tif|qml)"}
    names = [(part.as_posix(), bool(part.suffix)) for part in parts(config)]
    return "|".join(re.escape(name) + ("" if is_file else inside.get(name, "/.+")) for name, is_file in names)


def is_damaged(config: Config) -> bool:
    """Whether something that was published has been deleted, or the record of it."""
    results = Layout(Path(config.output))
    _, files = _published(results.root)
    return results.published.work.exists() and not (files and all((results.root / file).exists() for file in files))


def refuse_to_overwrite(config: Config) -> None:
    results = Layout(Path(config.output))
    owned, _ = _published(results.root)
    wanted = {results.root / part for part in parts(config)}
    built = {results.build.root, results.published.work, results.prepared, results.plan, results.tiles, results.folds}
    built.add(results.variants)
    ours = {results.root / part for part in owned}
    if results.records.exists() or any(results.state.glob("steps/*")):  # a run has built here
        ours |= built
    if taken := [
        str(path.relative_to(results.root)) for path in sorted((wanted | built) - ours) if _files(path, [Path()])
    ]:
        raise ResultsError(
            f"{results.root} already holds {', '.join(taken)}, and no run in this folder made that. "
            "Move it away, or set `output` in the config to another folder."
        )
    for file in (file.resolve() for _, source in sources(config) for file in local_files(source)):
        if any(file.is_relative_to(path) for path in wanted | built | ours):
            raise ResultsError(f"The input {file} lies where results are written. Copy it to another folder.")


def prune(config: Config) -> None:
    """Delete what was built for entries that have left the config, so that no later job reads it."""
    build = Layout(Path(config.output)).build
    wanted = {build.root / part for part in parts(config)} | {build.zones}
    wanted |= {build.folds / variant for variant in config.variants if config.validation.folds}
    built = [*build.root.glob("*"), *build.zones.glob("*"), *build.folds.glob("*")]
    if unmapped_layers(config):
        built += [build.plan, build.tiles]
    for path in set(built) - wanted:
        remove(path)


def publish(config: Config) -> None:
    """All that is slow or can fail comes first. The swap itself is a few renames, and all old parts leave first."""
    refuse_to_overwrite(config)
    results, wanted = Layout(Path(config.output)), parts(config)
    root, build = results.root, results.build
    incoming, outgoing = results.work / "incoming", results.work / "outgoing"
    owned, old_files = _published(root)
    new_files = _files(build.root, wanted)
    changed = {file for file in old_files | new_files if not _same(build.root / file, root / file)}
    arriving = [part for part in wanted if any(file.is_relative_to(part) for file in changed)]
    leaving = [*(owned - set(wanted)), *reversed(arriving)]

    for folder in (incoming, outgoing, results.published.work):
        remove(folder)
    _link(build.root, incoming, _files(build.root, arriving))
    exported = results.prepared, results.plan, results.record("prepare"), results.record("plan")
    _link(results.work, incoming / "work", _files(results.work, [path.relative_to(results.work) for path in exported]))
    ours = {Path(f"{file}{suffix}") for file in old_files for suffix in ("", *SIDECARS)}
    for file in sorted(_files(root, leaving) - ours):
        _keep(root, file)
    _note(root, "swapping", owned | set(wanted), old_files | new_files)
    moves = [(root / f"{part}{suffix}", outgoing / f"{part}{suffix}") for part in leaving for suffix in ("", *SIDECARS)]
    moves = [(source, target) for source, target in moves if os.path.lexists(source)]
    moves += [(incoming / part, root / part) for part in arriving]
    for _, target in moves:
        target.parent.mkdir(parents=True, exist_ok=True)
    _rename_all([*moves, (incoming / "work", results.published.work)])
    _note(root, "publish", wanted, new_files)

    for folder in (incoming, outgoing):
        remove(folder)
    if results.zones.is_dir() and not any(results.zones.iterdir()):
        results.zones.rmdir()


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """All or none. Neither Ctrl-C nor the end of the run interrupts it."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    done = []
    with SWAPPING:
        try:
            for source, target in moves:
                source.rename(target)
                done.append((source, target))
        except OSError:
            for source, target in reversed(done):
                target.rename(source)
            raise
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _published(root: Path) -> tuple[set[Path], set[Path]]:
    """The parts that runs have put in a folder, and their files. A part with no list of files is wholly ours."""
    owned, files = set(), set()
    for record in map(read_json, (Layout(root).state / "steps").glob("[!.]*.json")):
        own = {part for part in map(Path, record["owns"]) if part.parts[0] != "work"}
        owned |= own
        files |= _files(root, own) if record["files"] is None else set(map(Path, record["files"]))
    return owned, files


def _note(root: Path, name: str, owned: Iterable[Path], files: Iterable[Path]) -> None:
    """Write the record that `_published` reads, in place of all others."""
    path = Layout(root).state / "steps" / f"{name}.json"
    write_json(path, {"owns": sorted(map(str, owned)), "files": sorted(map(str, files))})
    for other in set(path.parent.iterdir()) - {path}:
        other.unlink()


def _files(root: Path, parts: Iterable[Path]) -> set[Path]:
    found = (file for part in parts for file in (root / part, *(root / part).rglob("*")))
    return {file.relative_to(root) for file in found if file.is_file() and file.name != ".snakemake_timestamp"}


def _same(built: Path, published: Path) -> bool:
    if not (built.exists() and published.exists()):
        return False
    one, other = built.stat(), published.stat()
    return (one.st_size, one.st_mtime_ns) == (other.st_size, other.st_mtime_ns)


def _link(source: Path, target: Path, files: Iterable[Path]) -> None:
    """Hard links take no room. No job writes into an existing file, so a later build cannot change what is linked."""
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source / file, target / file)
        except OSError:  # a file system without hard links
            shutil.copy2(source / file, target / file)


def _keep(root: Path, file: Path) -> None:
    target = root / "kept" / file
    while target.exists():
        target = target.with_stem(f"{target.stem}_")
    target.parent.mkdir(parents=True, exist_ok=True)
    (root / file).rename(target)
    log.warning("%s is not one of the results, and its folder is being replaced. It is now %s.", file, target)
