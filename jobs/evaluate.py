"""`veinray evaluate` on the cluster that runs this job. It takes that command's arguments."""

import sys

from veinray.cli.main import main

main(["evaluate", "--address", "auto", *sys.argv[1:]])
