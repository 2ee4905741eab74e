"""All the priors of the default model, on the log of density unless they are for a probit.

A *typical* scale is the median of a lognormal prior, so the survey can move it several-fold. A term whose typical scale
is zero is left out. No prior depends on the units of exposure or covariates. docs/methods.md has the equations.
"""

from dataclasses import dataclass, replace
from typing import Self

from peoplegrid.config.model import Normal, Priors


@dataclass(frozen=True)
class PredictorPriors:
    """The sds of an auxiliary linear predictor's terms."""

    intercept: float
    slopes: float  # of the sum of all regressors' effects
    groups: float
    field: float  # typical of each lattice


@dataclass(frozen=True)
class DefaultPriors:
    # Without an `intercept`, its prior is centred on the survey and is wide, so that it suits any unit of exposure.
    intercept: Normal | None = None
    intercept_sd: float = 2

    # Typical scales. Settlement types differ by about half, and regions or stretches of a field by about a tenth.
    slope: float = 0.3  # for one standard deviation of a layer, where there are at most `usual_layers`
    usual_layers: int = 4  # with more, they share the same variance, so that adding noise layers costs little
    type: float = 0.4
    region: float = 0.1  # at each level
    field: float = 0.1  # on each lattice
    effect: float = 0.2  # between the classes of one of the config's `effects`: more than regions, and less than types

    # The more elaborate a term is, the smaller it is expected to be. These are shares of the scales above.
    bend: float = 1 / 2  # of `slope`: a change of slope at a knot
    named_type_slope: float = 1 / 2  # of `slope`: its change by type, for a layer that is marked `by_settlement`
    type_slope: float = 1 / 6  # the same for any other layer
    product: float = 1 / 7  # of `slope`
    type_in_region: float = 0.7  # of `region`
    region_slope: float = 0.4  # of `region`: its slope on the density index
    slope_field: float = 0.75  # of `field`: the same slope's field

    # The sd of the log of a learned scale. That of an auxiliary field is smaller: yes and no say little of it, and a
    # very large scale makes each of them a cliff in the posterior.
    scale_spread: float = 0.8
    auxiliary_spread: float = 0.5
    # The correlation between the log scales of a field's successive lattices. A survey cannot tell a lattice that is
    # finer than its own spacing from the noise of cells. If each scale were free, the posterior would have a mode for
    # each way of sharing the residual among them. Tied like this, fine lattices follow those that the survey resolves.
    lattice_correlation: float = 0.75

    # The log of a cell's coefficient of variation has a constant, and slopes on log exposure and on the density index.
    # The first slope is 0 if a cell's buildings vary together, and -0.5 if they vary independently. Its prior keeps it
    # near that range: a looser one gives it a mode for each end of the exposure at which the survey has a few outliers.
    cell_cv: float = 0.5
    noise_slopes: tuple[float, float] = (-0.25, 0)
    noise_sd: tuple[float, float, float] = (0.8, 0.1, 0.3)
    noise_group_sd: float = 0.25  # between the groups of `sigma_by`

    # The probit of a thin patch, in the same three columns: about 3% of patches. Beside vacancy, it is added to that
    # probit and is centred on zero.
    thin_mean: tuple[float, float, float] = (-1.9, 0, 0)
    thin_sd: tuple[float, float, float] = (0.45, 0.3, 0.2)
    thin_beside_vacancy_sd: tuple[float, float, float] = (0.8, 0.3, 0.2)
    # A thin patch's factor: the logit of its mean's share of the largest, and the log of its log's sd. That sd is held
    # near 1, since with a narrow spread thin patches can stand in for the noise of any group of low counts.
    largest_thin_factor: float = 0.6
    thin_factor_mean: tuple[float, float] = (0.5, 0.0)
    thin_factor_sd: tuple[float, float] = (1.0, 0.1)

    # The shares of counts that are about ten times too large: by a stray zero at the end, and by a digit elsewhere.
    slips: tuple[float, float] = (0.002, 0.0001)

    vacancy: PredictorPriors = PredictorPriors(intercept=1.0, slopes=0.8, groups=0.5, field=0.5)
    # Off the map: the probit that nobody lives in a patch, the log density otherwise, and the noise of its squares.
    nobody: PredictorPriors = PredictorPriors(intercept=1.0, slopes=1.5, groups=0.3, field=0.4)
    somebody: PredictorPriors = PredictorPriors(intercept=1.0, slopes=1.0, groups=0.2, field=0.2)
    products_share: float = 0.25  # the variance of all products there, as a share of that of all slopes
    square_log_cv: tuple[float, float] = (0.0, 0.4)  # mean and sd

    def given(self, priors: Priors) -> Self:
        """With those that the config sets."""
        keys = {
            "intercept": "intercept",
            "slope": "slope",
            "group_sd": "region",
            "sigma": "cell_cv",
            "field_sd": "field",
        }
        return replace(self, **{keys[key]: value for key, value in priors if value is not None})
