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
from peoplegrid.config.root import may_map_households, unmapped_layers
from peoplegrid.config.sources import sources
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import remove, sha256_of
from peoplegrid.core.layout import Layout
from peoplegrid.prepare.pull import local_files
from peoplegrid.runner.ledger import Copy, Ledger, files_in, stamp

log = logging.getLogger(__name__)

PAGES = ("timings.csv", "manifest.json", "README.md", "stac.json", "methods.html", "report.html")
SIDECARS = (".aux.xml", ".ovr", "-wal", "-shm")  # a GIS leaves these beside a file, and they go stale with it
SWAPPING = threading.Lock()  # held while the results are neither the old set nor the new


def parts(config: Config) -> list[Path]:
    """The files and folders of a config's results. Each is replaced as a whole, and they arrive in this order."""
    names = ["model"]
    if config.age_sex:
        names.append("age_sex")
    if config.validation.folds:
        names.append("validation")
    if may_map_households(config):
        names.append("households")
    if not unmapped_layers(config):
        names.append("calibration.csv")
        names += ["rasters", *(f"zones/{key}.{suffix}" for key in config.zones for suffix in ("csv", "gpkg")), "store"]
    return [Path(name) for name in (*names, *PAGES)]


def pattern(config: Config) -> str:
    """A regular expression for the paths of the published files."""
    inside = {"rasters": re.escape(f"/{config.name}_gridded") + r"[^/]*\.(?:tif|qml)"}
    names = [(part.as_posix(), bool(part.suffix)) for part in parts(config)]
    return "|".join(re.escape(name) + ("" if is_file else inside.get(name, "/.+")) for name, is_file in names)


def is_damaged(config: Config) -> bool:
    """Whether something that was published has been deleted or edited, or the record of it."""
    results, ledger = Layout(Path(config.output)), Ledger(Path(config.output))
    is_whole = results.published.work.exists() and ledger.files and all(map(ledger.intact, ledger.files))
    return results.published_mark.exists() and not is_whole


def refuse_to_overwrite(config: Config) -> None:
    results, ledger = Layout(Path(config.output)), Ledger(Path(config.output))
    wanted = {results.root / part for part in parts(config)}
    built = {results.build.root, results.published.work, results.prepared, results.plan, results.tiles, results.folds}
    built.add(results.variants)
    ours = {results.root / part for part in ledger.parts}
    if results.records.exists() or ledger.notes:  # a run has built here
        ours |= built
    if taken := [
        str(path.relative_to(results.root)) for path in sorted((wanted | built) - ours) if files_in(path, [Path()])
    ]:
        raise ResultsError(
            f"{results.root} already holds {', '.join(taken)}, and no run in this folder made that. "
            "Move it away, or set `output` in the config to another folder."
        )
    for file in (file.resolve() for _, source in sources(config) for file in local_files(source)):
        if any(file.is_relative_to(path.resolve()) for path in wanted | built | ours):
            raise ResultsError(f"The input {file} lies where results are written. Copy it to another folder.")


def prune(config: Config) -> None:
    """Delete what was built for entries that have left the config, so that no later job reads it."""
    build = Layout(Path(config.output)).build
    wanted = {build.root / part for part in parts(config)} | {build.zones}
    wanted |= {build.folds / variant for variant in config.variants if config.validation.folds}
    wanted |= {build.variants / variant for variant in config.validation.variants}
    built = [*build.root.glob("*"), *build.zones.glob("*"), *build.folds.glob("*"), *build.variants.glob("*")]
    if unmapped_layers(config):
        built += [build.plan, build.tiles]
    for path in set(built) - wanted:
        remove(path)


def publish(config: Config) -> None:
    """All that is slow or can fail comes first. The swap itself is a few renames, and all old parts leave first."""
    refuse_to_overwrite(config)
    results, wanted = Layout(Path(config.output)), parts(config)
    root, build, ledger = results.root, results.build.root, Ledger(results.root)
    # A rename cannot cross file systems, and work/ may be on another. So each has a folder of its own for the swap.
    swap, work_swap = results.state / "swap", results.work / "swap"
    new_files = files_in(build, wanted)
    copies = {file: copy for file in new_files if (copy := ledger.intact(file)) and copy.built == stamp(build / file)}
    changed = (ledger.files | new_files) - set(copies)
    arriving = [part for part in wanted if any(file.is_relative_to(part) for file in changed)]
    leaving = [*(ledger.parts - set(wanted)), *reversed(arriving)]

    for folder in (swap, work_swap):
        remove(folder)
    copies |= {file: _copy(build / file, swap / "new" / file) for file in files_in(build, arriving)}
    for file in files_in(results.work, [Path(results.prepared.name), Path(results.plan.name)]):  # for `export`
        _link(results.work / file, work_swap / "new" / file)

    old = [path for path in _with_sidecars(leaving) if os.path.lexists(root / path)]
    ours = set(_with_sidecars(file for file in ledger.files if not ledger.is_edited(file)))
    kept = _places_to_keep(root, files_in(root, old) - ours)
    moves = [(root / file, target) for file, target in kept.items()]
    moves += [(root / path, swap / "old" / path) for path in old if path not in kept]
    if results.published.work.exists():
        moves.append((results.published.work, work_swap / "old"))
    moves.append((work_swap / "new", results.published.work))
    moves += [(swap / "new" / part, root / part) for part in arriving]
    for _, target in moves:
        target.parent.mkdir(parents=True, exist_ok=True)
    ledger.add_note(wanted, copies)
    _rename_all(moves)
    ledger.drop_earlier_notes()

    for file, target in kept.items():
        log.warning("You added or edited %s, and the results take its place. Your file is now %s.", file, target)
    for folder in (swap, work_swap):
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


def _with_sidecars(paths: Iterable[Path]) -> list[Path]:
    return [Path(f"{path}{suffix}") for path in paths for suffix in ("", *SIDECARS)]


def _copy(built: Path, target: Path) -> Copy:
    """A link would let an edit to the published file reach the build, from which later jobs read."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(built, target)
    return Copy(stamp(built), stamp(target), sha256_of(target))


def _link(source: Path, target: Path) -> None:
    """A hard link takes no room. No job writes into an existing file, so a later build cannot change what is linked."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # a file system without hard links
        shutil.copy2(source, target)


def _places_to_keep(root: Path, files: set[Path]) -> dict[Path, Path]:
    places: dict[Path, Path] = {}
    for file in sorted(files):
        target = root / "kept" / file
        while target.exists() or target in places.values():
            target = target.with_stem(f"{target.stem}_")
        places[file] = target
    return places
