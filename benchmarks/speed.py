"""Every speed target in one table: python -m benchmarks.speed DATA. It takes about 45 minutes on two cores."""

import sys
from pathlib import Path

from benchmarks import commands, driver, scale, workers
from benchmarks.report import RATIOS, table


def main(data):
    searching = []

    def rows():
        yield from commands.rows(data)
        searching.append(scale.measure(data))
        yield from searching[0].ratios
        yield driver.row()
        yield from workers.rows()

    table("Speed", RATIOS, rows())
    searching[0].print_details()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
