"""People at other dates than that of the survey."""
