EVERY_FIT = dict(
    seed=cfg.seed,
    draws=cfg.predict.draws,
    by_settlement=[name for name, layer in cfg.covariates.items() if layer.by_settlement],
    slope_priors={name: layer.prior for name, layer in cfg.covariates.items() if layer.prior},
    sources=cfg.sources,
    projection=cfg.projection and cfg.projection.for_fit,
)
programs = lambda *models: [build.compiled / name for model in models for name in model.programs]
AGES_PROGRAM = [build.compiled / "age_sex"] if cfg.age_sex and cfg.age_sex.kind != "shares" else []
PROGRAMS = programs(*cfg.variants.values()) + AGES_PROGRAM
AGES = dict(age_sex=cfg.age_sex, seed=cfg.seed, draws=cfg.predict.draws)


rule compile:
    """Build a Stan model on the submitting node, which can reach the network if CmdStan must be installed."""
    input:
        **READY,
    output:
        touch(build.compiled / "{model}"),
        record=build.records / "compile-{model}.json",
    params:
        **flow.params(),
        code=lambda wildcards: flow.stan_digest(wildcards.model),
    log:
        build.logs / "compile-{model}.log",
    localrule: True
    priority: 3
    threads: 1
    resources:
        mem_mb=3200,
    shell:
        flow.command("compile")


rule fit:
    input:
        flow.files(EVERY_FIT),
        programs(cfg.model),
        prepared=build.prepared,
        **READY,
    output:
        # covariates.csv stays out of the report, as it holds each cluster's count.
        model=report(
            directory(build.model),
            patterns=["{table,summary|priors|effects|screening}.csv"],
            category="Model",
            labels={"table": "{table}"},
        ),
        record=build.records / "fit.json",
    params:
        **flow.params(EVERY_FIT | dict(model=cfg.model)),
    log:
        build.logs / "fit.log",
    priority: 2
    threads: cfg.model.sampler.chains
    resources:
        **needs(prepared("pieces"), memory=(2500, 100), minutes=(60, 20)),
    shell:
        flow.command("fit")


if cfg.validation.stack:

    rule fit_variants:
        """It waits for the stacking weights, since a variant that has none need not be fitted."""
        input:
            programs(*cfg.variants.values()),
            prepared=build.prepared,
            validation=build.validation,
            **READY,
        output:
            variants=directory(build.variants),
            record=build.records / "fit_variants.json",
        params:
            **flow.params(EVERY_FIT | dict(variants=cfg.validation.variants)),
        log:
            build.logs / "fit_variants.log",
        threads: max(model.sampler.chains for model in cfg.variants.values())
        resources:
            **needs(prepared("pieces", len(cfg.validation.variants)), memory=(2500, 100), minutes=(120, 20)),
        shell:
            flow.command("fit_variants")


if cfg.age_sex:

    rule fit_age_sex:
        input:
            flow.files(AGES),
            AGES_PROGRAM,
            prepared=build.prepared,
            **READY,
        output:
            age_sex=report(
                directory(build.age_sex), patterns=["{table}.csv"], category="Age and sex", labels={"table": "{table}"}
            ),
            record=build.records / "fit_age_sex.json",
        params:
            **flow.params(AGES),
        log:
            build.logs / "fit_age_sex.log",
        priority: 1
        threads: cfg.age_sex.sampler.chains
        resources:
            **needs(prepared("pieces"), memory=(2500, 50), minutes=(30, 5)),
        shell:
            flow.command("fit_age_sex")
