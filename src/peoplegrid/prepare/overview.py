"""What the inputs hold, in figures that their owner knows: no check can tell a wrong column from a right one."""

import numpy as np

from peoplegrid.core.findings import some
from peoplegrid.geo.crs import cell_metres
from peoplegrid.geo.grid import Grid
from peoplegrid.io.columns import natural
from peoplegrid.language import stored
from peoplegrid.prepare.gather import Inputs
from peoplegrid.prepare.layers.components import Bands
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.prepare.survey.counts import describe_counts


def grid_size(grid: Grid) -> str:
    across, down = cell_metres(grid, np.array([grid.height / 2]))
    size = stored("{width:,} × {height:,} cells of about {across:,.0f} m × {down:,.0f} m")
    return size.format(width=grid.width, height=grid.height, across=across[0], down=down[0])


def overview(inputs: Inputs, prepared: Prepared | None) -> dict[str, str]:
    """Of inputs without errors. A check leaves a large grid unprepared, so less is said of it."""
    assert inputs.clusters
    said = describe_counts(inputs.clusters.table, inputs.clusters.counted)
    if inputs.study and inputs.exposure:
        said["Grid"] = grid_size(inputs.study.grid)
    if reduced := [
        f"{name}: {layer.n_components} components of {layer.mosaic.depth[0]} bands"
        for name, layer in inputs.covariates.items()
        if isinstance(layer, Bands)
    ]:
        said["Bands"] = "; ".join(reduced)
    if effects := _effects(inputs, prepared):
        said["Effects"] = "; ".join(effects)
    if prepared is None:
        return said
    if prepared.cells is not None:
        exposure = prepared.cells.exposure
        said["Exposure"] = f"{exposure.sum(dtype=float):,.0f} in {len(exposure):,} settled cells"
    density = inputs.clusters.table["count"].sum() / prepared.survey.clusters["exposure"].sum()
    said["Density"] = (
        f"{density:,.{1 if density >= 1 else 4}f} {inputs.clusters.counted} counted for each unit of exposure"
    )
    labels = prepared.labels
    if labels.levels:
        said["Regions"] = ", ".join(f"{name} ({len(labels.paths(n)):,})" for n, name in enumerate(labels.levels, 1))
    return said


def _effects(inputs: Inputs, prepared: Prepared | None) -> list[str]:
    mapped = prepared.labels.effects if prepared else {}
    surveyed = {name: sorted(set(classes), key=natural) for name, classes in inputs.columns.effects.items()}
    return [
        f"{name}, {use}: {len(classes):,} classes ({some(classes)})"
        for use, effects in (("mapped", mapped), ("averaged out of the map", surveyed))
        for name, classes in effects.items()
    ]
