from peoplegrid.core.files import read_json

FOLDS = dict(folds=cfg.validation.folds, leave_out=cfg.validation.leave_out, seed=cfg.seed)


checkpoint split:
    """Folds may come from a survey column or from regions, so their names are known only now."""
    input:
        READY,
        prepared=build.prepared,
    output:
        names=build.fold_names,
    params:
        **flow.params(FOLDS, code=["validate"]),
    log:
        build.logs / "split.log",
    benchmark:
        BENCHMARKS / "split.tsv"
    localrule: True
    priority: 3
    threads: 1
    resources:
        mem_mb=500,
    shell:
        flow.command("split")


rule fit_fold:
    input:
        READY,
        prepared=build.prepared,
        names=build.fold_names,
        programs=lambda wildcards: programs(cfg.variants[wildcards.variant]),
    output:
        build.folds / "{variant}" / "{fold}.npz",
    params:
        **flow.params(
            lambda wildcards: EVERY_FIT | FOLDS | dict(model=cfg.variants[wildcards.variant]),
            code=["model", "draws", "predict", "validate"],
        ),
    log:
        build.logs / "fold-{variant}-{fold}.log",
    benchmark:
        BENCHMARKS / "fold-{variant}-{fold}.tsv"
    threads: 1
    resources:
        **needs(prepared("pieces"), memory=(2000, 100), minutes=(120, 60)),
    shell:
        flow.command("fit_fold", "--with variant={wildcards.variant} fold={wildcards.fold:q}")


rule score:
    input:
        READY,
        # Named outside the checkpoint's function too, so that they are compiled before any job is submitted.
        programs(*cfg.variants.values()),
        folds=lambda wildcards: [
            build.folds / variant / f"{fold}.npz"
            for fold in read_json(Path(checkpoints.split.get().output.names))
            for variant in cfg.variants
        ],
        names=build.fold_names,
        prepared=build.prepared,
        model=build.model,
    output:
        # The predictions stay out of the report, as they hold each cluster's count.
        report(
            directory(build.validation),
            patterns=["{table,metrics|comparison|spatial}.csv"],
            category="Validation",
            labels={"table": "{table}"},
        ),
    params:
        **flow.params(dict(validation=cfg.validation), code=["validate"]),
    log:
        build.logs / "score.log",
    benchmark:
        BENCHMARKS / "score.tsv"
    threads: 1
    resources:
        **needs(prepared("pieces"), memory=(1500, 100), minutes=(15, 1)),
    shell:
        flow.command("score")
