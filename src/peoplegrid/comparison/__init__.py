"""A run beside another run, a population raster or a census table, zone by zone."""
