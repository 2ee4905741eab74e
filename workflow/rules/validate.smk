def all_folds(wildcards):
    checkpoints.split.get()
    return [HERE.folds / variant / f"{fold}.npz" for variant in presets(cfg) for fold in read_json(FOLD_NAMES)]


checkpoint split:
    """Folds may come from a survey column or from regions, so their names are known only now."""
    input:
        prepared=PREPARED,
        settings=SETTINGS / "split",
    output:
        FOLD_NAMES,
    log:
        LOGS / "split.log",
    benchmark:
        BENCHMARKS / "split.tsv"
    localrule: True
    priority: 3
    threads: 1
    resources:
        mem_mb=500,
    shell:
        JOB


rule fit_fold:
    input:
        prepared=PREPARED,
        folds=FOLD_NAMES,
        program=lambda wildcards: COMPILED / presets(cfg)[wildcards.variant],
        settings=SETTINGS / "fold-{variant}",
    output:
        HERE.folds / "{variant}" / "{fold}.npz",
    log:
        LOGS / "fold-{variant}-{fold}.log",
    benchmark:
        BENCHMARKS / "fold-{variant}-{fold}.tsv"
    threads: 1
    resources:
        **needs(prepared("pieces"), memory=(2000, 100), minutes=(120, 60)),
    shell:
        JOB + " variant={wildcards.variant} fold={wildcards.fold:q}"


rule score:
    input:
        all_folds,
        [COMPILED / model for model in stan_models(cfg)],
        prepared=PREPARED,
        fit=SUMMARY,
        settings=SETTINGS / "validate",
    output:
        HERE.validation / "predictions.csv",
    log:
        LOGS / "score.log",
    benchmark:
        BENCHMARKS / "score.tsv"
    threads: 1
    resources:
        **needs(prepared("pieces"), memory=(1500, 100), minutes=(15, 1)),
    shell:
        JOB
