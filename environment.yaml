# Everything that peoplegrid needs, with CmdStan and its compiler, the web server and the SLURM support.
#
#   conda env create --file environment.yaml
#   conda activate peoplegrid
#   pip install --no-deps --no-build-isolation .
#
# The lower bounds are those of pyproject.toml.
name: peoplegrid
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pip
  - hatchling
  - cmdstan>=2.37
  # GDAL's drivers that come with Rasterio's wheels, and that conda-forge packs apart
  - libgdal-grib
  - libgdal-hdf5
  - libgdal-jp2openjpeg
  - libgdal-netcdf
  - affine>=2.4
  - arviz-stats>=0.7
  - babel>=2.16
  - dask>=2025.1
  - filelock>=3.16
  - fsspec>=2024.12
  - geopandas>=1.0
  - h5netcdf>=1.4
  - h5py>=3.12
  - jinja2>=3.1.4
  - matplotlib-base>=3.9.2
  - numba>=0.61
  - numpy>=2
  - openpyxl>=3.1.5
  - orjson>=3.10
  - packaging>=24.2
  - pandas>=2.2.3
  - platformdirs>=4.3
  - psutil>=6
  - py-rattler>=0.22
  - pyarrow>=18
  - pydantic>=2.11
  - pyogrio>=0.12
  - pyproj>=3.7
  - pyreadstat>=1.2.8
  - python-dateutil>=2.9
  - python-isal>=1.7
  - pyyaml>=6.0.2
  - rasterio>=1.4
  - requests>=2.32.3
  - rioxarray>=0.18
  - scipy>=1.17
  - shapely>=2.1
  - tenacity>=9
  - tqdm>=4.66
  - typing-extensions>=4.12
  - urllib3>=2.2
  - xarray>=2025.8
  - fastapi>=0.115
  - fastapi-offline>=1.7.3
  - pillow>=11
  - starlette>=0.40
  - uvicorn>=0.32
  - dask-jobqueue>=0.9
  - pip:  # what conda-forge lacks, or has only in older versions
      - cmdstanpy>=2.0
      - snakemake>=9.18,<9.28
      - snakemake-executor-plugin-slurm>=2.1
      - python-calamine>=0.12
      - xstatic-leaflet>=1.9.3
