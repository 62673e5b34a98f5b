"""Every speed target in one table: python -m benchmarks.speed DATA [PLOT.svg]"""

import sys
from pathlib import Path

from benchmarks import extraction, scale
from benchmarks.report import RATIOS, table

if __name__ == "__main__":
    searching, details = scale.run(Path(sys.argv[1]), *sys.argv[2:])
    table("Speed", RATIOS, [*extraction.rows(), *searching])
    details()
