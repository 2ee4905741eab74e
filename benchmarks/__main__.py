"""Every speed, memory and size figure, each ratio beside its yardstick. It takes about an hour on two idle cores.

python -m benchmarks FOLDER
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.common import command_line

parser = command_line(__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
sumatra = folder / "predict" / "sumatra" / "results"
for name, arguments in {
    "predict": [folder / "predict"],
    "zones": [sumatra],
    "planning": [sumatra, folder / "planning"],
    "groups": [folder / "groups"],
    "off_map": [folder / "off_map"],
    "sampling": [folder / "sampling"],
    "loop": [folder / "loop"],
    "approximate": [folder / "approximate"],
    "large_survey": [folder / "large_survey"],
    "listing": [folder / "listing"],
    "counted_areas": [folder / "counted_areas"],
    "commands": [folder / "commands"],
    "interfaces": [folder / "commands" / "small", folder / "commands" / "large"],
    "first_run": [folder / "first_run"],
    "national": [folder / "national"],
}.items():
    print(f"\n# {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
