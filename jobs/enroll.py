"""`veinray enroll` on the cluster that runs this job. It takes that command's arguments."""

import sys

from veinray.cli.main import main

main(["enroll", "--address", "auto", *sys.argv[1:]])
