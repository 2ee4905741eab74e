"""From posterior draws to the store and the rasters."""
