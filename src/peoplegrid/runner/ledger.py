"""The record of what runs have published in a folder, which tells their files from the user's own and from edits."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from peoplegrid.core.files import read_json, sha256_of, write_json
from peoplegrid.core.layout import Layout


class Copy(NamedTuple):
    """A file as it was published."""

    built: str  # the stamp of the file in the build
    published: str  # the stamp of its copy; another file system may keep times less exactly
    sha256: str


def stamp(file: Path) -> str:
    stat = file.stat()
    return f"{stat.st_size} {stat.st_mtime_ns}"


def files_in(root: Path, parts: Iterable[Path]) -> set[Path]:
    found = (file for part in parts for file in (root / part, *(root / part).rglob("*")))
    return {file.relative_to(root) for file in found if file.is_file() and file.name != ".snakemake_timestamp"}


class Ledger:
    """It holds one note of the published set. A swap that was interrupted leaves two, and both then count."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, Layout(root).state / "steps"
        self.notes = list(self.folder.glob("publish*.json"))
        self.parts: set[Path] = set()
        self.files: set[Path] = set()
        self.copies: dict[Path, list[Copy]] = defaultdict(list)
        for note in map(read_json, self.notes):
            self.parts.update(map(Path, note["owns"]))
            self.files.update(map(Path, note["files"]))
            for file, copy in note.get("copies", {}).items():
                self.copies[Path(file)].append(Copy(*copy))

    def intact(self, file: Path) -> Copy | None:
        """The record of a file that is still as it was published. A new time alone, as after `cp`, is no edit."""
        path, copies = self.root / file, self.copies[file]
        if not (copies and path.is_file()):
            return None
        if untouched := [copy for copy in copies if copy.published == stamp(path)]:
            return untouched[0]
        content = sha256_of(path)
        return next((copy for copy in copies if copy.sha256 == content), None)

    def is_edited(self, file: Path) -> bool:
        return bool(self.copies[file]) and (self.root / file).exists() and not self.intact(file)

    def add_note(self, parts: Iterable[Path], copies: dict[Path, Copy]) -> None:
        by_name = {str(file): copies[file] for file in sorted(copies)}
        note = {"owns": sorted(map(str, parts)), "files": list(by_name), "copies": by_name}
        write_json(self.folder / f"publish-{secrets.token_hex(4)}.json", note)

    def drop_earlier_notes(self) -> None:
        for note in self.notes:
            note.unlink()
