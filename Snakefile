"""`snakemake --cores 2` maps the demo, and `--configfile FILE` maps your own data. See docs/guide/running.md."""


include: "workflow/Snakefile"


rule default:
    input:
        rules.all.input,
