"""Each Python call and HTTP route that answers a question, warm, on islands of different sizes.

    python -m benchmarks.interfaces FOLDER ...

Each FOLDER is an island that benchmarks/commands.py has mapped. Figures are seconds, the lesser of two runs.
"""

import base64
import timeit
from pathlib import Path

import geopandas as gpd
import pandas as pd
from fastapi.testclient import TestClient

import peoplegrid
from benchmarks.common import command_line
from peoplegrid.web.app import create_app


def questions(folder):
    results, path = peoplegrid.open(folder / "results"), folder / "inputs" / "wards.gpkg"
    wards, client = gpd.read_file(path), TestClient(create_app(results), base_url="http://127.0.0.1")
    sites, features = wards.set_geometry(wards.representative_point()), wards.to_geo_dict()
    file, site = {"filename": path.name, "content": base64.b64encode(path.read_bytes()).decode()}, sites.geometry[0]

    def get(route, **query):
        return lambda: client.get(route, params=query).raise_for_status()

    def post(route, **body):
        return lambda: client.post(route, json=body).raise_for_status()

    answers = post("/api/zones", features=features, id="ward")().json()
    return {
        "open": lambda: peoplegrid.open(folder / "results"),
        "total, a pyramid": lambda: results.total(group=results.bands),
        "aggregate": lambda: results.aggregate(wards, id="ward"),
        "aggregate, nearest": lambda: results.aggregate(sites, id="ward", nearest=True),
        "aggregate, by": lambda: results.aggregate(wards, id="ward", by=folder / "inputs" / "settlement.tif"),
        "aggregate, households in a later year": lambda: results.aggregate(wards, group="households", year=2030),
        "draws": lambda: results.draws(wards, id="ward"),
        "grid": lambda: float(results.grid["mean"].sum()),
        "plot": results.plot,
        "posterior": results.posterior,
        "/api/zones": post("/api/zones", features=features, id="ward"),
        "/api/zones, one point": post("/api/zones", features=site.__geo_interface__, buffer=5000),
        "/api/zones, xlsx": post("/api/zones?format=xlsx", features=file, id=["district", "ward"]),
        "/api/draws": post("/api/draws", features=features, id="ward"),
        "/api/upload": lambda: client.post(
            "/api/upload?filename=wards.gpkg&id=ward", content=path.read_bytes()
        ).raise_for_status(),
        "/api/file": post("/api/file", features=file),
        "/api/collection": post("/api/collection", parts=[{"features": file, "id": "ward"}]),
        "/api/overlaps": post("/api/overlaps", **answers),
        "/api/table": post("/api/table?format=gpkg", **answers),
        "/api/info": get("/api/info"),
        "/api/boundaries": get("/api/boundaries", name="a"),
        "/api/boundaries/district": get("/api/boundaries/district"),
        "/api/boundaries/district/at": get("/api/boundaries/district/at", lon=site.x, lat=site.y),
        "/tiles": get("/tiles/mean/0/0/0.png"),
    }


parser = command_line(__doc__)
parser.add_argument("folders", type=Path, nargs="+")
seconds = {
    folder.name: {name: min(timeit.repeat(ask, number=1, repeat=2)) for name, ask in questions(folder).items()}
    for folder in parser.parse_args().folders
}
print(pd.DataFrame(seconds).round(3).to_string())
