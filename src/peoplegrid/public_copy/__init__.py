"""The copy of a run's results that may be published."""
