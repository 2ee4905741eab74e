LAYERS = dict(
    survey=cfg.survey,
    grid=cfg.grid,
    exposure=cfg.exposure,
    covariates={name: layer.model_copy(update={"by_settlement": False}) for name, layer in cfg.covariates.items()},
    settlement=cfg.settlement,
    regions=cfg.regions,
    known_totals=None if cfg.survey else cfg.known_totals,
)
# Zones are left out, so that a change of zones alone does not read the layers again.
CHECKED = dict(cfg) | dict(output=None, zones=None, predict=cfg.predict.draws)


rule track:
    """Without its own records Snakemake cannot see a change of params. This file is lost with them, so all reruns."""
    output:
        touch(flow.tracked),


if flow.pulls and not flow.looks_past(build.pulled):

    checkpoint pull:
        """Ask the servers whether the downloads have changed, in every run. It also generates the demo."""
        input:
            flow.tracked,
        output:
            update(touch(build.pulled)),
        params:
            asked=flow.started,
            demo=lambda wildcards: flow.demo,
        log:
            build.logs / "pull.log",
        localrule: True
        shell:
            flow.command("pull", "--with demo={params.demo:q}")


checkpoint check:
    """Find the mistakes that need no fit, on the submitting node and before anything is built."""
    input:
        flow.tracked,
        PULLED,
        flow.files(CHECKED),
    output:
        [] if flow.looks_past(build.warnings) else update(build.warnings),
        record=build.record("check"),
    params:
        **flow.params(CHECKED),
    log:
        build.logs / "check.log",
    benchmark:
        BENCHMARKS / "check.tsv"
    localrule: True
    shell:
        flow.command("check")


rule prepare:
    input:
        READY,
        flow.files(LAYERS),
    output:
        prepared=directory(build.prepared),
        record=build.record("prepare"),
    params:
        **flow.params(LAYERS),
    log:
        build.logs / "prepare.log",
    benchmark:
        BENCHMARKS / "prepare.tsv"
    threads: 8
    resources:
        **needs(lambda input: input_megabytes(LAYERS), memory=(3000, 1), minutes=(20, 0.05)),
    shell:
        flow.command("prepare", "{params.reads:q}")
