"""What a run tells its readers: the report, the README and the STAC item, and the copy for publication."""
