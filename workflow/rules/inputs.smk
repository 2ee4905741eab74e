FOR_FIT = dict(by_settlement=False, prior=None)  # the keys of a covariate that only the fit reads
LAYERS = dict(
    survey=cfg.survey,
    grid=cfg.grid,
    exposure=cfg.exposure,
    covariates={name: layer.model_copy(update=FOR_FIT) for name, layer in cfg.covariates.items()},
    effects=cfg.effects,
    settlement=cfg.settlement,
    regions=cfg.regions,
    known_totals=None if cfg.survey else cfg.known_totals,
)
# Zones and `about` are left out, so that a change of those alone does not read the layers again.
CHECKED = dict(cfg) | dict(about=None, output=None, zones=None, predict=cfg.predict.draws)


rule track:
    """Without its own records Snakemake cannot see a change of params. This file is lost with them, so all reruns."""
    output:
        touch(flow.tracked),


if flow.pulls and not flow.looks_past(build.pulled):

    checkpoint pull:
        """Ask the servers whether the downloads have changed, in every run. For the demo, generate its inputs."""
        input:
            flow.tracked,
        output:
            update(touch(build.pulled)),
        params:
            **flow.params(demo=flow.demo),
            asked=flow.started,
        log:
            build.logs / "pull.log",
        localrule: True
        shell:
            flow.command("demo" if flow.demo else "pull")


checkpoint check:
    """Find the mistakes that need no fit, on the submitting node and before anything is built."""
    input:
        flow.tracked,
        PULLED,
        flow.files(CHECKED),
    output:
        warnings=[] if flow.looks_past(build.warnings) else update(build.warnings),
        record=build.records / "check.json",
    params:
        **flow.params(CHECKED),
    log:
        build.logs / "check.log",
    localrule: True
    shell:
        flow.command("check")


rule prepare:
    input:
        flow.files(LAYERS),
        **READY,
    output:
        prepared=directory(build.prepared),
        record=build.records / "prepare.json",
    params:
        **flow.params(LAYERS),
    log:
        build.logs / "prepare.log",
    threads: 8
    resources:
        **needs(lambda input: input_megabytes(LAYERS), memory=(3000, 1), minutes=(20, 0.05)),
    shell:
        flow.command("prepare")
