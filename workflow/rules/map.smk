PLAN = HERE.plan / "store.json"


def all_batches(wildcards):
    count = batches(cfg, hooks.is_local)
    return [TILES / f"batch-{batch + 1}-of-{count}.done" for batch in range(count)]


rule plan:
    input:
        SHARES,
        prepared=PREPARED,
        fit=SUMMARY,
        settings=SETTINGS / "plan",
    output:
        PLAN,
    log:
        LOGS / "plan.log",
    benchmark:
        BENCHMARKS / "plan.tsv"
    priority: 1
    threads: 1
    resources:
        **needs(prepared("cells"), memory=(1500, 5), minutes=(15, 0.05)),
    shell:
        JOB


rule predict:
    """Finished tiles outlive a failed job, so that a rerun makes only the rest."""
    input:
        prepared=PREPARED,
        plan=PLAN,
        settings=SETTINGS / "tiles",
    output:
        touch(TILES / "batch-{batch}-of-{batches}.done"),
    log:
        LOGS / "predict-{batch}-of-{batches}.log",
    benchmark:
        BENCHMARKS / "predict-{batch}-of-{batches}.tsv"
    # With workers elsewhere, this job only directs them, and must be able to submit jobs.
    localrule: has_own_workers(cfg)
    threads: 16
    resources:
        **needs(prepared("cells", cfg.predict.draws / 1000), memory=(2500, 2), minutes=(15, 0.05)),
    shell:
        JOB + " batch={wildcards.batch} batches={wildcards.batches}"


rule assemble:
    input:
        all_batches,
        prepared=PREPARED,
        plan=PLAN,
        settings=SETTINGS / "assemble",
    output:
        store=STORE,
        rasters=[HERE.raster(cfg.name, layer) for layer in ("", "lower", "upper", "uncertainty")],
    log:
        LOGS / "assemble.log",
    benchmark:
        BENCHMARKS / "assemble.tsv"
    threads: 8
    resources:
        **needs(prepared("cells"), memory=(2000, 4), minutes=(15, 0.05)),
    shell:
        JOB


rule aggregate:
    """It waits for validation, so that the tables of a run that fails a check say so."""
    input:
        PREDICTIONS,
        prepared=PREPARED,
        store=STORE,
        settings=SETTINGS / "aggregate-{key}",
    output:
        table=HERE.zones / "{key}.csv",
        layer=HERE.zones / "{key}.gpkg",
    log:
        LOGS / "aggregate-{key}.log",
    benchmark:
        BENCHMARKS / "aggregate-{key}.tsv"
    threads: 1
    resources:
        **needs(prepared("cells"), memory=(2000, 3), minutes=(15, 0.02)),
    shell:
        JOB + " key={wildcards.key:q}"
