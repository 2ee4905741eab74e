"""A Sphinx extension that typesets equations with KaTeX while the site is built.

A reader needs no script and no server for them, and LaTeX that KaTeX cannot read is a warning.
"""

import json
import shutil
import subprocess
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

log = logging.getLogger(__name__)
KATEX = Path(__file__).parents[2] / "node_modules" / "katex" / "dist"
_SCRIPT = """
const katex = require(process.argv[1]);
const typeset = ([latex, displayMode]) => {
  try {
    return { html: katex.renderToString(latex, { displayMode }) };
  } catch (error) {
    return { error: error.message };
  }
};
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(typeset)));
"""


def typeset(app: Sphinx, page: nodes.document, name: str) -> None:
    equations = list(page.findall(lambda node: isinstance(node, nodes.math | nodes.math_block)))
    if not equations:
        return
    asked = [(node.astext(), isinstance(node, nodes.math_block)) for node in equations]
    command = ["node", "--input-type=commonjs", "--eval", _SCRIPT, KATEX / "katex.js"]
    answers = json.loads(subprocess.check_output(command, input=json.dumps(asked).encode()))
    for node, answer in zip(equations, answers, strict=True):
        if "error" in answer:
            log.warning("%s", answer["error"], location=node)
        node["html"] = answer.get("html", "")


def write(translator: HTML5Translator, node: nodes.Element) -> None:
    translator.body.append(node["html"])
    raise nodes.SkipNode


def copy_fonts(app: Sphinx) -> None:
    folder = Path(app.outdir, "_static", "katex")
    shutil.copytree(KATEX / "fonts", folder / "fonts", ignore=shutil.ignore_patterns("*.ttf"), dirs_exist_ok=True)
    for file in (KATEX / "katex.min.css", KATEX.parent / "LICENSE"):
        shutil.copy(file, folder)


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("katex", inline_renderers=(write, None), block_renderers=(write, None))
    app.add_css_file("katex/katex.min.css")
    app.connect("builder-inited", copy_fonts)
    app.connect("doctree-resolved", typeset)
