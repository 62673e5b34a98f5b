"""Every speed target in one table: python -m benchmarks.speed DATA [FOLDER]

It takes under an hour on two cores. The two galleries of a million are kept in FOLDER, if one is given, and used again.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import commands, driver, scale, workers
from benchmarks.report import RATIOS, table


def rows(data, folder):
    yield from commands.rows(data)
    yield from scale.measure(data, folder)
    yield driver.row()
    yield from workers.rows()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        arguments = Path(sys.argv[1]).resolve(), Path(sys.argv[2] if sys.argv[2:] else temporary).resolve()
        table("Speed", RATIOS, rows(*arguments))
        scale.print_commands(*arguments)
