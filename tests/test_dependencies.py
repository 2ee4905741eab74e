import re
import tomllib
from importlib.metadata import version

import yaml
from packaging.requirements import Requirement

from peoplegrid.core.shipped import PACKAGE, WORKFLOW
from tests.conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEEDED = [
    *PROJECT["dependencies"],
    *PROJECT["optional-dependencies"]["serve"],
    *PROJECT["optional-dependencies"]["slurm"],
]


def test_every_dependency_has_a_lower_bound():
    assert [requirement for requirement in NEEDED if ">=" not in requirement] == []


def test_the_conda_environment_has_every_dependency_with_the_same_bound():
    *from_conda, from_pip = yaml.safe_load((ROOT / "environment.yaml").read_text())["dependencies"]
    listed = {re.sub(r"^python-(?=isal)|(?<=matplotlib)-base", "", one) for one in from_conda + from_pip["pip"]}
    assert {re.sub(r"\[.*\]", "", requirement).lower() for requirement in NEEDED} - listed == set()


def test_the_conda_environment_has_the_gdal_drivers_that_conda_forge_packs_apart():
    listed = yaml.safe_load((ROOT / "environment.yaml").read_text())["dependencies"]
    assert all(f"libgdal-{driver}" in listed for driver in ("netcdf", "jp2openjpeg", "hdf5", "grib"))


def test_no_snakemake_is_allowed_that_is_newer_than_the_one_tested():
    (wanted,) = (one.specifier for one in map(Requirement, NEEDED) if one.name == "snakemake")
    major, minor = map(int, version("snakemake").split(".")[:2])
    assert version("snakemake") in wanted and f"{major}.{minor + 1}" not in wanted


def test_one_file_reaches_into_snakemake():
    files = [*PACKAGE.rglob("*.py"), WORKFLOW / "Snakefile", *WORKFLOW.glob("rules/*")]
    reaching = re.compile(r"(from|import) snakemake\b|\bworkflow\.(?!md)\w|\"\.snakemake\"")
    assert [file.name for file in files if reaching.search(file.read_text("utf-8"))] == ["snakemake_internals.py"]


def test_the_slurm_plugin_is_new_enough_for_the_profile():
    assert "slurm-pass-command-as-script" in (ROOT / "workflow/profiles/slurm/config.yaml").read_text()  # new in 2.1
    (bound,) = re.findall(r"plugin-slurm>=([\d.]+)", " ".join(NEEDED))
    assert tuple(map(int, bound.split("."))) >= (2, 1)
