"""What the Snakemake workflow needs around the stages: what is stale, locks, jobs and their timings."""
