"""The config section for a set of zones."""

from peoplegrid.config.sources import FileSource


class ZoneSource(FileSource):
    id: str | list[str] | None = None
    """The column of zone ids, or several such as `[province, district]`. Features that share an id form one zone."""
    name: str | None = None
    """The column of the zones' names, where their ids are codes. The report and the map show the names."""
