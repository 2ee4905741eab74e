"""The config section for prediction."""

from pydantic import Field

from peoplegrid.config.base import Section


class Predict(Section):
    draws: int = Field(1000, ge=50, le=20_000)
    """Posterior draws behind every interval."""
