"""Write the generated pages of docs/reference: `python -m docs.tools.references`, in the root of the clone."""

import tempfile
from pathlib import Path

from docs.tools.references.command import command_page
from docs.tools.references.config import config_page
from docs.tools.references.http import http_page
from docs.tools.references.python import python_page
from tests.query.support import make_results

FOLDER = Path(__file__).parents[2] / "reference"


def pages() -> dict[Path, str]:
    with tempfile.TemporaryDirectory() as scratch:
        http = http_page(make_results(Path(scratch, "results")))
    texts = {"config": config_page(), "command": command_page(), "python": python_page(), "http": http}
    return {FOLDER / f"{name}.md": text for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
