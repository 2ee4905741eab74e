EVERY_FIT = dict(
    seed=cfg.seed,
    draws=cfg.predict.draws,
    by_settlement=[name for name, layer in cfg.covariates.items() if layer.by_settlement],
    sources=cfg.sources,
    projection=cfg.projection and cfg.projection.for_fit,
)
programs = lambda *models: [build.compiled / name for model in models for name in model.programs]
AGES = dict(age_sex=cfg.age_sex, seed=cfg.seed, draws=cfg.predict.draws)


rule compile:
    """Build a Stan model on the submitting node, which can reach the network if CmdStan must be installed."""
    input:
        READY,
    output:
        build.compiled / "{model}",
    params:
        code=lambda wildcards: flow.stan_digest(wildcards.model),
    log:
        build.logs / "compile-{model}.log",
    benchmark:
        BENCHMARKS / "compile-{model}.tsv"
    localrule: True
    priority: 3
    threads: 1
    resources:
        mem_mb=3200,
    shell:
        flow.command("compile", "--with model={wildcards.model:q}")


rule fit:
    input:
        READY,
        flow.files(EVERY_FIT),
        prepared=build.prepared,
        programs=programs(cfg.model),
    output:
        # covariates.csv stays out of the report, as it holds each cluster's count.
        model=report(
            directory(build.model),
            patterns=["{table,summary|priors|effects|screening}.csv"],
            category="Model",
            labels={"table": "{table}"},
        ),
        record=build.record("fit"),
    params:
        **flow.params(EVERY_FIT | dict(model=cfg.model)),
    log:
        build.logs / "fit.log",
    benchmark:
        BENCHMARKS / "fit.tsv"
    priority: 2
    threads: cfg.model.sampler.chains
    resources:
        **needs(prepared("pieces"), memory=(2500, 100), minutes=(60, 20)),
    shell:
        flow.command("fit", "{params.reads:q}")


if cfg.validation.stack:

    rule fit_variants:
        """It waits for the stacking weights, since a variant that has none need not be fitted."""
        input:
            READY,
            programs(*cfg.variants.values()),
            prepared=build.prepared,
            validation=build.validation,
        output:
            directory(build.variants),
        params:
            **flow.params(EVERY_FIT | dict(variants=cfg.validation.variants)),
        log:
            build.logs / "fit_variants.log",
        benchmark:
            BENCHMARKS / "fit_variants.tsv"
        threads: max(model.sampler.chains for model in cfg.variants.values())
        resources:
            **needs(prepared("pieces", len(cfg.validation.variants)), memory=(2500, 100), minutes=(120, 20)),
        shell:
            flow.command("fit_variants")


if cfg.age_sex:

    rule fit_age_sex:
        input:
            READY,
            flow.files(AGES),
            prepared=build.prepared,
            program=[] if cfg.age_sex.kind == "shares" else build.compiled / "age_sex",
        output:
            shares=report(
                directory(build.age_sex), patterns=["{table}.csv"], category="Age and sex", labels={"table": "{table}"}
            ),
            record=build.record("fit_age_sex"),
        params:
            **flow.params(AGES),
        log:
            build.logs / "fit_age_sex.log",
        benchmark:
            BENCHMARKS / "fit_age_sex.tsv"
        priority: 1
        threads: cfg.age_sex.sampler.chains
        resources:
            **needs(prepared("pieces"), memory=(2500, 50), minutes=(30, 5)),
        shell:
            flow.command("fit_age_sex", "{params.reads:q}")
