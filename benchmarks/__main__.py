"""Every speed, memory and size figure, each ratio beside its yardstick. It takes about 15 minutes on two idle cores.

python -m benchmarks FOLDER
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.common import command_line

parser = command_line(__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
for name, argument in {
    "predict": folder / "predict",
    "zones": folder / "predict" / "sumatra" / "results",
    "groups": folder / "groups",
    "off_map": folder / "off_map",
    "sampling": folder / "sampling",
    "national": folder / "national",
}.items():
    print(f"\n# {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", argument], check=True)
