"""Households: how many there are for the people and the exposure of any place."""
