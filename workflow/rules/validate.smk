FOLDS = dict(folds=cfg.validation.folds, leave_out=cfg.validation.leave_out)
folds_of = lambda wildcards: variant_of(wildcards) | FOLDS
COMPARED = PLANNED | dict(zones=cfg.zones)
# An approximate fit takes less time than starting a job, so one job then fits all of a variant's folds.
fold_batches = {name: 1 if model.may_approximate else cfg.validation.folds for name, model in cfg.variants.items()}


rule fit_fold:
    """Folds may come from a survey column or from regions, so their files are not known in advance."""
    input:
        lambda wildcards: programs(cfg.variants[wildcards.variant]),
        prepared=build.prepared,
        **READY,
    output:
        touch(build.folds / "{variant}" / "batch-{batch}-of-{batches}.done"),
        record=build.records / "fold-{variant}-{batch}-of-{batches}.json",
    params:
        **flow.params(folds_of, folds=build.folds),
    log:
        build.logs / "fold-{variant}-{batch}-of-{batches}.log",
    threads: lambda wildcards: cfg.validation.folds // int(wildcards.batches)
    resources:
        **needs(prepared("pieces"), memory=(2000, 100), minutes=(120, 60)),
    shell:
        flow.command("fit_fold")


rule score:
    input:
        [
            build.folds / variant / f"batch-{batch}-of-{count}.done"
            for variant, count in fold_batches.items()
            for batch in range(1, count + 1)
        ],
        prepared=build.prepared,
        model=build.model,
        **READY,
    output:
        # The predictions stay out of the report, as they hold each cluster's count.
        validation=report(
            directory(build.validation),
            patterns=["{table,metrics|comparison|spatial}.csv"],
            category="Validation",
            labels={"table": "{table}"},
        ),
        record=build.records / "score.json",
    params:
        **flow.params(dict(validation=cfg.validation), folds=build.folds),
    log:
        build.logs / "score.log",
    threads: 1
    resources:
        **needs(prepared("pieces"), memory=(1500, 100), minutes=(15, 1)),
    shell:
        flow.command("score")


rule compare_variants:
    """It adds a table to the folder of `score`. As part of that rule, a change of zones would remake a stack's map."""
    input:
        VARIANTS,
        flow.files(COMPARED),
        prepared=build.prepared,
        model=build.model,
        age_sex=SHARES,
        households=HOUSEHOLDS,
        validation=build.validation,
        **READY,
    output:
        record=build.records / "compare_variants.json",
    params:
        **flow.params(COMPARED, variants=build.variants),
    log:
        build.logs / "compare_variants.log",
    threads: 4
    resources:
        **needs(prepared("cells"), memory=(2000, 6), minutes=(15, 0.15 * len(cfg.variants))),
    shell:
        flow.command("compare_variants")
