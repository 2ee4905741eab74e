"""The config that `peoplegrid init --country` writes, whose layers are open data."""
