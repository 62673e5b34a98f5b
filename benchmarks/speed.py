"""Every speed target in one table: python -m benchmarks.speed DATA. It takes about an hour on two cores."""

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
        arguments = Path(sys.argv[1]).resolve(), Path(temporary)
        table("Speed", RATIOS, rows(*arguments))
        scale.print_commands(*arguments)
