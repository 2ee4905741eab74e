"""The land that each facility serves, in a straight line or by travel time."""
