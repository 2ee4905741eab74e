PLANNED = dict(
    name=cfg.name,
    known_totals=cfg.known_totals,
    has_ages=bool(cfg.age_sex),
    stack=cfg.validation.stack,
    projection=cfg.projection,
)
zones_of = lambda wildcards: dict(zones={wildcards.key: cfg.zones[wildcards.key]}, is_validated=bool(VALIDATION))


rule plan:
    input:
        flow.files(PLANNED),
        prepared=build.prepared,
        model=build.model,
        age_sex=SHARES,
        households=HOUSEHOLDS,
        **STACKED,
        **READY,
    output:
        plan=directory(build.plan),
        calibration=build.calibration,
        record=build.records / "plan.json",
    params:
        **flow.params(PLANNED, tiles=build.tiles, variants=build.variants),
        # `predict` keeps the tiles that it finds, and only this rule clears them.
        code_of_tiles=flow.code("predict"),
    log:
        build.logs / "plan.log",
    priority: 1
    threads: 4
    resources:
        **needs(prepared("cells"), memory=(1500, 5), minutes=(15, 0.05)),
    shell:
        flow.command("plan")


rule predict:
    """The tiles are not outputs, which Snakemake would delete: they outlive a failed job, and a rerun makes the rest."""
    input:
        prepared=build.prepared,
        plan=build.plan,
        **READY,
    output:
        touch(build.tiles / "batch-{batch}-of-{batches}.done"),
        record=build.records / "predict-{batch}-of-{batches}.json",
    params:
        **flow.params(tiles=build.tiles, logs=build.logs),
    log:
        build.logs / "predict-{batch}-of-{batches}.log",
    # With workers elsewhere, this job only directs them, and must be able to submit jobs.
    localrule: has_own_workers(cfg)
    threads: 16
    resources:
        **needs(prepared("cells", cfg.predict.draws / 1000), memory=(2500, 2), minutes=(15, 0.05)),
    shell:
        flow.command("predict")


rule assemble:
    input:
        lambda wildcards: [
            build.tiles / f"batch-{batch}-of-{count}.done"
            for count in [batches(cfg, flow.is_local)]
            for batch in range(1, count + 1)
        ],
        prepared=build.prepared,
        plan=build.plan,
        **READY,
    output:
        store=directory(build.store),
        rasters=directory(build.rasters),
        record=build.records / "assemble.json",
    params:
        **flow.params(dict(coarser=cfg.predict.coarser, about=cfg.about), tiles=build.tiles),
    log:
        build.logs / "assemble.log",
    threads: 8
    resources:
        **needs(prepared("cells"), memory=(2000, 4), minutes=(15, 0.05)),
    shell:
        flow.command("assemble")


rule aggregate:
    """It waits for validation, so that the tables of a run that fails a check say so."""
    input:
        VALIDATION,
        flow.files(zones_of),
        prepared=build.prepared,
        store=build.store,
        **READY,
    output:
        table=report(build.zones / "{key}.csv", category="Zones", labels={"zones": "{key}"}),
        layer=build.zones / "{key}.gpkg",
        record=build.records / "aggregate-{key}.json",
    params:
        **flow.params(lambda wildcards: zones_of(wildcards) | dict(language=cfg.language), **WHOLE_BUILD),
    log:
        build.logs / "aggregate-{key}.log",
    threads: 1
    resources:
        **needs(prepared("cells"), memory=(2000, 3), minutes=(15, 0.02)),
    shell:
        flow.command("aggregate")
