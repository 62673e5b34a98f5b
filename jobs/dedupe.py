"""`veinray dedupe` on the cluster that runs this job. It takes that command's arguments."""

import sys

from veinray.cli.main import main

main(["dedupe", "--address", "auto", *sys.argv[1:]])
