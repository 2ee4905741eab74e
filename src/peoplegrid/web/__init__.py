"""The HTTP API and the map. They need the `serve` extra."""
