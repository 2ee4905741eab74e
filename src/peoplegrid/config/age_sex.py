"""The config section for age and sex."""

from peoplegrid.config.base import Section


class AgeSex(Section):
    pass
