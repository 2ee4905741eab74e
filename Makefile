# Each target sets up what it needs in .venv. CmdStan is installed on first use.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow test-slurm test-qgis test-r test-lowest lint docs pictures messages

demo: $(VENV)/installed
	$(BIN)/peoplegrid demo demo

test: $(VENV)/installed-dev node_modules/installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -m slow

# As root, with Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
test-slurm: $(VENV)/installed-dev
	$(BIN)/python -c 'from peoplegrid.model.stan.toolchain import find_cmdstan; find_cmdstan()'
	tests/runner/one-node-slurm $(BIN)/pytest -m slurm

# With Debian's python3-qgis.
test-qgis: $(VENV)/installed-dev
	$(BIN)/pytest -m qgis

# With Rscript on the PATH, and its packages sf and reticulate.
test-r: $(VENV)/installed-dev
	$(BIN)/pytest -m r

# The lower bounds of pyproject.toml, in a throwaway environment. Needs uv.
test-lowest:
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	uv venv --quiet --python $(PYTHON) "$$scratch/venv" && . "$$scratch/venv/bin/activate" && \
	uv pip install --quiet --resolution lowest-direct --editable '.[serve,slurm]' && \
	uv pip install --quiet pytest hypothesis rio-cogeo && \
	pytest tests/io && peoplegrid demo "$$scratch/demo"

lint: $(VENV)/installed-dev node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	node_modules/.bin/tsc
	node_modules/.bin/biome ci

# Writes the generated pages of docs/reference, and builds the manual as site/index.html. A warning is an error.
docs: $(VENV)/installed-dev node_modules/installed
	$(BIN)/python -m docs.tools.references
	rm -rf site
	$(BIN)/sphinx-build --quiet --fail-on-warning docs site

# Remakes docs/pictures from the demo. Needs chromium on the PATH.
pictures: $(VENV)/installed-dev
	$(BIN)/python -m docs.tools.pictures

messages: $(VENV)/installed
	$(BIN)/python -m peoplegrid.language.update

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@ $(VENV)/installed
