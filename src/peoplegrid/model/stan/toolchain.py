"""Finding or installing CmdStan, and compiling each model once into the user's cache."""

import asyncio
import hashlib
import json
import logging
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from peoplegrid.core.cache import user_cache
from peoplegrid.core.errors import FitError, InputError
from peoplegrid.core.files import atomic, remove
from peoplegrid.core.shipped import STAN

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

log = logging.getLogger(__name__)

OLDEST = (2, 37)
# These reach only the model's own object file, and change no data layout, so CmdStan's prebuilt main.o still fits.
# There is no -march: the nodes of a cluster may have other processors, and must all give the same draws.
# -O2 samples as fast as CmdStan's -O3, and compiles in three quarters of the time.
FAST = "-DSTAN_NO_RANGE_CHECKS -DNDEBUG -fno-math-errno -O2"
CHECKED = "-O0"
OWN = "-O2"  # a user's program keeps its checks of indices
ROOM_FOR_BUILDS = 12e9  # bytes; a build takes up to 3 GB, so a machine with less runs one at a time
_MAIN = "src/cmdstan/main.o"
_COMMENT = re.compile("//.*")  # a change to comments alone needs no new build
_INCLUDE = re.compile(r"""^[ \t]*#include[ \t]+["<']?([^\s">']+).*$""", re.MULTILINE)


def compiled(model: str | Path, checked: bool = False) -> "CmdStanModel":
    """The model stan/<name>.stan, or any Stan file. `checked` keeps index checks, and runs slowly."""
    from cmdstanpy import CmdStanModel

    return CmdStanModel(exe_file=executable(model, checked))


def executable(model: str | Path, checked: bool = False) -> Path:
    """The model's program in the cache, built first if this source, CmdStan and flags have not been built before."""
    cmdstan = find_cmdstan()
    code = source(model)
    flags = CHECKED if checked else OWN if isinstance(model, Path) else FAST
    build = (_COMMENT.sub("", code).split(), flags, str(cmdstan), _version(cmdstan), platform.machine())
    key = hashlib.sha256(repr(build).encode()).hexdigest()
    target = user_cache() / "models" / key[:20] / (model if isinstance(model, str) else "program")
    if not target.exists():
        from distributed.system import memory_limit  # that of the container, if it is less than the machine's

        # In a CmdStan that has never built a model, all builds write the same object files.
        side_by_side = (cmdstan / _MAIN).exists() and memory_limit() >= ROOM_FOR_BUILDS
        lock = target.parent if side_by_side else user_cache() / "models"
        with FileLock(lock / "lock"):
            if not target.exists():
                _build(code, flags, cmdstan, target)
    return target


def declarations(model: str | Path) -> dict[str, dict[str, Any]]:
    """The type and the number of dimensions of each variable of a program, by block. Data are called `inputs`."""
    with tempfile.TemporaryDirectory(prefix="peoplegrid-") as folder:
        Path(folder, "program.stan").write_text(source(model), encoding="utf-8")
        stanc = str(find_cmdstan() / "bin" / "stanc")
        command = [stanc, "--info", f"--filename-in-msg={Path(model).name}", "program.stan"]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if said.returncode:
        raise InputError(f"Stan cannot read {model}:\n{said.stderr.strip()[-3000:]}")
    return {block: names for block, names in json.loads(said.stdout).items() if isinstance(names, dict)}


def write_plain_program(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists already, and is left as it is. Give another name.")
    with atomic(path) as scratch:
        scratch.write_text(source("plain"), encoding="utf-8")


def source(model: str | Path) -> str:
    """A Stan program with its includes written out. They are looked for beside it, then in stan/."""
    path = model if isinstance(model, Path) else STAN / f"{model}.stan"
    if not path.is_file():
        raise InputError(f"{path} does not exist. `peoplegrid init --stan {path.name}` writes a program to start from.")

    def included(match: re.Match[str]) -> str:
        for folder in (path.parent, STAN, STAN / "functions"):
            if (folder / match[1]).is_file():
                return source(folder / match[1])
        raise FitError(f"{path} includes {match[1]}, which does not exist.")

    return _INCLUDE.sub(included, path.read_text(encoding="utf-8-sig", errors="replace"))


def find_cmdstan() -> Path:
    """The user's CmdStan if it is new enough, and otherwise our own, which is installed on first use."""
    candidates = [Path(prefix) / "bin" / "cmdstan" for prefix in (sys.prefix, os.environ.get("CONDA_PREFIX")) if prefix]
    candidates += sorted(Path(os.path.expanduser("~/.cmdstan")).glob("cmdstan-*"), key=_version, reverse=True)
    if named := os.environ.get("CMDSTAN"):
        if _version(Path(named)) < OLDEST:
            raise FitError(
                f"CMDSTAN is set to {named}, which is not a CmdStan of version {OLDEST[0]}.{OLDEST[1]} or newer. "
                "Point it at one, or unset it and peoplegrid will install its own."
            )
        return Path(named).resolve()
    return next((folder for folder in candidates if _version(folder) >= OLDEST), None) or _own_cmdstan()


def _version(cmdstan: Path) -> tuple[int, ...]:
    makefile = cmdstan / "makefile"
    match = makefile.is_file() and re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", makefile.read_text("utf-8"))
    return tuple(map(int, match.groups())) if match else ()


def _own_cmdstan() -> Path:
    # A conda prefix cannot be moved into place, so a marker says that it is complete.
    prefix = user_cache() / f"toolchain-{platform.machine()}"
    complete = prefix / "complete"
    if not complete.exists():
        if re.search(r"\s", str(prefix)):
            raise FitError(f"CmdStan cannot work in {prefix}. Set XDG_CACHE_HOME to a folder without spaces.")
        with FileLock(prefix.with_suffix(".lock")):
            if not complete.exists():
                remove(prefix)
                _install(prefix)
                complete.touch()
    return prefix / "bin" / "cmdstan"


def _install(prefix: Path) -> None:
    import rattler

    async def packages(*wanted: str) -> dict[str, rattler.RepoDataRecord]:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
        return {record.name.normalized: record for record in records}

    async def install() -> None:
        # On Linux CmdStan asks for GCC and the headers of glibc 2.17. Clang builds our programs in less time and half
        # the memory, but with those headers it calls a function for every `isnan`, which slows the sampler.
        records = await packages(f"cmdstan>={OLDEST[0]}.{OLDEST[1]}", "clangxx")
        if sysroot := [f"{name}<=2.28" for name in records if name.startswith("sysroot_")]:
            records |= await packages(*sysroot)
        needed = [record for name, record in records.items() if not name.startswith(("gcc_", "gxx_"))]
        await rattler.install(needed, prefix, show_progress=True)

    log.info("No CmdStan was found. Installing conda-forge's, with a compiler, into %s. This happens once.", prefix)
    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class
        raise FitError(
            f"CmdStan could not be installed from conda-forge: {error}\n"
            "Check the network and the free disk space, or set CMDSTAN to a CmdStan of your own."
        ) from error


def build_environment(cmdstan: Path) -> dict[str, str]:
    """The environment in which `make` finds the compiler that came with a CmdStan."""
    environment = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS")}
    prefix = cmdstan.parent.parent
    if (prefix / "conda-meta").is_dir():
        environment["PATH"] = f"{prefix / 'bin'}{os.pathsep}{environment.get('PATH', '')}"
        for compiler in [*prefix.glob("bin/*-clang++"), *prefix.glob("bin/*-conda-*-c++")][:1]:
            environment["CXX"] = str(compiler)
    return environment


def _folder_for_make() -> str:
    """`make` and the shell split a path at a space, and give a meaning to characters such as $, : and '."""
    for folder in (tempfile.gettempdir(), str(user_cache()), "/tmp"):
        if re.fullmatch(r"[\w./+-]+", folder) and os.access(folder, os.W_OK):
            return folder
    raise FitError("Stan cannot compile in a path with spaces or punctuation. Set TMPDIR to a folder without them.")


def _build(code: str, flags: str, cmdstan: Path, target: Path) -> None:
    log.info("Compiling the Stan model '%s'. This happens once, and takes about a minute.", target.name)
    environment, optimised = build_environment(cmdstan), "--O0" if flags == OWN else "--O1"
    environment |= {"CXXFLAGS_PROGRAM": flags, "STANCFLAGS": f"{optimised} --filename-in-msg={target.name}.stan"}
    # A packaged CmdStan has arbitrary file times, which must not make `make` rebuild its main program.
    keep = [f"--old-file={name}" for name in (_MAIN, "src/cmdstan/main.d") if (cmdstan / _MAIN).exists()]
    with tempfile.TemporaryDirectory(prefix="peoplegrid-", dir=_folder_for_make()) as folder:
        program = Path(folder) / re.sub(r"\W", "_", target.name)
        program.with_suffix(".stan").write_text(code, encoding="utf-8")
        command = ["make", "--silent", *keep, str(program)]
        if shutil.which("make", path=environment.get("PATH")) is None:
            raise FitError(f"The CmdStan in {cmdstan} needs `make` and a C++ compiler. Install them and run again.")
        made = subprocess.run(command, cwd=cmdstan, env=environment, capture_output=True, text=True, errors="replace")
        if made.returncode and "Killed" in made.stderr:
            raise FitError(f"The compiler was killed while it built '{target.name}'. Give it 4 GB of memory or more.")
        if made.returncode:
            raise FitError(f"The CmdStan in {cmdstan} could not compile '{target.name}':\n{made.stderr[-3000:]}")
        with atomic(target) as scratch:
            shutil.copy(program, scratch)
