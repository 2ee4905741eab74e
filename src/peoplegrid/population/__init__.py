"""Draws of the people in any weighted cells. Start with zones.py, which puts the other files together."""
