"""Dates as years with a fraction, in which 2027 is 1 January 2027."""

import datetime


def decimal_year(value: object) -> object:
    """Turn a date, or its ISO spelling, into a year with a fraction. Numbers pass through."""
    if isinstance(value, str) and value.count("-") == 2:
        value = datetime.date.fromisoformat(value)
    if isinstance(value, datetime.date):
        start = datetime.date(value.year, 1, 1).toordinal()
        return value.year + (value.toordinal() - start) / (datetime.date(value.year + 1, 1, 1).toordinal() - start)
    return value


def as_date(year: float) -> datetime.date:
    """The day that starts nearest to a year with a fraction."""
    start, end = (datetime.date(int(year) + step, 1, 1) for step in (0, 1))
    return start + datetime.timedelta(round((end - start).days * (year % 1)))
