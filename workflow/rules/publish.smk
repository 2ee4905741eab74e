rule report:
    input:
        SHARES,
        HOUSEHOLDS,
        MAP,
        ZONES,
        VALIDATION,
        rules.compare_variants.output if VARIANTS else [],
        rules.prepare.output.record,
        prepared=build.prepared,
        model=build.model,
        **READY,
    output:
        [build.root / name for name in ("README.md", "stac.json", "manifest.json")],
        timings=build.root / "timings.csv",
        page=report(build.root / "report.html", category="Report"),
        methods=report(build.root / "methods.html", category="Report"),
        maps=report(directory(build.maps), patterns=["{map}.svg"], category="Maps", labels={"map": "{map}"}),
        record=build.records / "report.json",
    params:
        **flow.params(dict(cfg) | dict(output=None, predict=cfg.predict.draws), records=build.records, **WHOLE_BUILD),
    log:
        build.logs / "report.log",
    threads: 1
    resources:
        **needs(prepared("cells"), memory=(1500, 3), minutes=(15, 0.02)),
    shell:
        flow.command("report")


rule publish:
    """Replace the results by the complete new set. They are not its outputs, which Snakemake would delete first."""
    input:
        rules.check.output.record,
        rules.report.output.record,
        [ancient(build.root / part) for part in publishing.parts(cfg)],
        **READY,
    output:
        touch(results.published_mark),
        # If a result has been deleted or edited, an output that cannot exist yet makes this rule run.
        touch(build.records / f"restored-{flow.started}") if publishing.is_damaged(cfg) else [],
    params:
        **flow.params(),
    log:
        build.logs / "publish.log",
    localrule: True
    shell:
        flow.command("publish")


rule result:
    """Lets a published file be a target, or another rule's input. With no command, Snakemake does not delete it."""
    input:
        rules.publish.output,
    output:
        results.root / "{file}",
    wildcard_constraints:
        file=publishing.pattern(cfg),
