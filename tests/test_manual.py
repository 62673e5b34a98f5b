"""The manual's examples, run in the order that a reader meets them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, program
from veinray.cluster.connection import free_port

PAGES = ["quickstart", "images", "thresholds", "galleries", "service", "format"]


def test_the_examples_run(tmp_path):
    program("curl")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in PAGES).replace("8000", str(free_port()))
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert len(blocks) > 10
    for language, code in blocks:
        interpreter = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        subprocess.run([*interpreter, code], cwd=tmp_path, env=environment, check=True, timeout=300)


def test_every_link_leads_to_a_file():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
