"""The colours of each kind of map, which are safe for colour-blind readers."""

import numpy as np

from peoplegrid.io.styles import Scale, fitted_scale

UNSETTLED = "#f0eeea"
# Light to dark, so that they also read in grey: ColorBrewer's YlGnBu and oranges, and samples of magma. The scale of
# people starts pale, since its lowest classes cover whole squares of unsettled land.
PEOPLE = ("#e4efcf", "#b4deb6", "#6cc3bb", "#2a9fc1", "#226bae", "#253494", "#081d58")
FAINT = "#f8f8ea"
OFF_MAP = ("#feedde", "#fdd0a2", "#fdae6b", "#fd8d3c", "#e6550d", "#a63603")
DOUBT = ("#fed799", "#fe9f6d", "#f1605d", "#b73779", "#721f81", "#2c115f")
EXTRAPOLATION = Scale((), ("#d55e00",), ("like the survey, or not settled", "unlike anything surveyed"))


def people_scale(values: np.ndarray, *, has_off_map: bool = False) -> Scale:
    """People off the map add a faint class at the bottom, so that thinly peopled land does not look settled."""
    scale = fitted_scale(values, PEOPLE, 0.1, 0.98)
    if has_off_map:
        return Scale((float(f"{scale.breaks[0] / 5:.1g}"), *scale.breaks), (FAINT, *scale.colours))
    return scale


def off_map_scale(values: np.ndarray) -> Scale:
    """Most unsettled land holds next to nobody, so the classes divide its upper half."""
    return fitted_scale(values, OFF_MAP, 0.5, 0.995)


def uncertainty_scale(values: np.ndarray) -> Scale:
    return fitted_scale(values, DOUBT, 0.1, 0.9)
