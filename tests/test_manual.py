"""The manual's examples, run in the order that a reader meets them."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, program
from veinray.cluster.connection import free_port

PAGES = ["quickstart", "images", "thresholds", "galleries", "service", "format"]


def examples(*pages):
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages).replace("8000", str(free_port()))
    return re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)


def run(language, code, folder):
    """Gives all that it printed. A service that a failed example started is stopped."""
    program("curl")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    shell = ["bash", "-ec", f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{code}"]
    command = shell if language == "sh" else [sys.executable, "-c", code]
    result = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600
    )
    assert result.returncode == 0, f"{code}\n{result.stdout}"
    return result.stdout


def test_the_examples_run(tmp_path):
    blocks = examples(*PAGES)
    assert len(blocks) > 10
    for language, code in blocks:
        run(language, code, tmp_path)


def test_the_clinic_with_two_sites_goes_as_its_page_says(tmp_path):
    *shell, python = examples("sites")
    printed = run("sh", "".join(code for _, code in shell), tmp_path)
    expected = [
        "match: score",
        "4 enrolled",
        "1 matched",
        '"decision":"match","subject":"ben"',
        '"code":"withheld"',
        '"enrolled":2,"already_there":0',
        '"enrolled":0,"already_there":2',
        '"code":"duplicate","existing_subject":"ben"',
        '"next":"ada"',
        '{"subject":"dee","attributes":{"birth_year":"1990","site":"north"}',
        '"templates":1',
        "was revoked",
        "730 days",
        "do not match in the two galleries: 'ben'",
        "1 pair of IDs",
        "2 added, 0 already there, 0 left out as erased, 1 removed",
        "0 added, 0 already there, 0 left out as erased, 1 removed",
    ]
    assert re.search(".*?".join(map(re.escape, expected)), printed, re.DOTALL), printed
    with (tmp_path / "ben.csv").open() as file:
        looked = [(row["key"], row["decision"]) for row in csv.DictReader(file)]
    assert looked == [("", "enrolled"), ("door", "match"), ("desk", "duplicate")]
    run(*python, tmp_path)


def test_every_link_leads_to_a_file():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
