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
variant_of = lambda wildcards: EVERY_FIT | dict(model=cfg.variants[wildcards.variant])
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
    priority: lambda wildcards: 4 if wildcards.model == "default" else 3  # the longest build starts first
    threads: 1
    resources:
        mem_mb=3200,
    shell:
        flow.command("compile")


rule fit:
    input:
        flow.files(EVERY_FIT | dict(model=cfg.model)),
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


rule fit_variants:
    input:
        flow.files(variant_of),
        lambda wildcards: programs(cfg.variants[wildcards.variant]),
        prepared=build.prepared,
        **READY,
    output:
        directory(build.variants / "{variant}"),
        record=build.records / "variant-{variant}.json",
    params:
        **flow.params(variant_of, variants=build.variants),
    log:
        build.logs / "variant-{variant}.log",
    threads: lambda wildcards: cfg.variants[wildcards.variant].sampler.chains
    resources:
        **needs(prepared("pieces"), memory=(2500, 100), minutes=(60, 20)),
    shell:
        flow.command("fit_variants")


if HOUSEHOLDS:

    rule fit_households:
        input:
            prepared=build.prepared,
            model=build.model,
            **READY,
        output:
            households=directory(build.households),
            record=build.records / "fit_households.json",
        params:
            **flow.params(EVERY_FIT),
        log:
            build.logs / "fit_households.log",
        priority: 1
        threads: 1
        resources:
            **needs(prepared("cells"), memory=(1500, 2), minutes=(30, 0.05)),
        shell:
            flow.command("fit_households")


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
