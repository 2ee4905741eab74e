rule compile:
    """Build a Stan model on the submitting node, which can reach the network if CmdStan must be installed."""
    input:
        settings=SETTINGS / "compile-{model}",
    output:
        COMPILED / "{model}",
    log:
        LOGS / "compile-{model}.log",
    benchmark:
        BENCHMARKS / "compile-{model}.tsv"
    localrule: True
    priority: 3
    threads: 1
    resources:
        mem_mb=3200,
    shell:
        JOB + " model={wildcards.model}"


rule prepare:
    input:
        settings=SETTINGS / "prepare",
    output:
        PREPARED,
    log:
        LOGS / "prepare.log",
    benchmark:
        BENCHMARKS / "prepare.tsv"
    threads: 8
    resources:
        **needs(lambda input: input_megabytes(cfg), memory=(3000, 1), minutes=(20, 0.05)),
    shell:
        JOB


rule fit:
    input:
        prepared=PREPARED,
        program=COMPILED / cfg.model.preset,
        settings=SETTINGS / "fit",
    output:
        summary=SUMMARY,
        draws=HERE.model / "draws.nc",
    log:
        LOGS / "fit.log",
    benchmark:
        BENCHMARKS / "fit.tsv"
    priority: 2
    threads: cfg.model.sampler.chains
    resources:
        **needs(prepared("pieces"), memory=(2500, 100), minutes=(60, 20)),
    shell:
        JOB


if cfg.age_sex:

    rule fit_age_sex:
        input:
            prepared=PREPARED,
            program=[COMPILED / "age_sex"] if "age_sex" in stan_models(cfg) else [],
            settings=SETTINGS / "age_sex",
        output:
            SHARES,
        log:
            LOGS / "fit_age_sex.log",
        benchmark:
            BENCHMARKS / "fit_age_sex.tsv"
        priority: 1
        threads: cfg.age_sex.sampler.chains
        resources:
            **needs(prepared("pieces"), memory=(2500, 50), minutes=(30, 5)),
        shell:
            JOB
