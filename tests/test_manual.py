"""The manual's examples run, its links lead somewhere, and its reference names every flag."""

import argparse
import re
import shlex
import subprocess
import sys

import pytest

from lrspark.cli.main import main
from lrspark.cli.parser import build_parsers
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# Examples on the generated table are the ones that a reader can paste.
EXAMPLES = {
    page.name: found
    for page in PAGES
    if (
        found := [
            block
            for block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)
            if re.search(r"demo/|examples/make_", block[1])
        ]
    )
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    subprocess.run(
        [sys.executable, ROOT / "examples/make_customers.py", "demo", "--rows", "5000"], check=True
    )
    first = (
        "train logistic demo/customers.csv --target churned --exclude next_year_spend --model demo/churn.json"
    )
    assert main(first.split()) == 0
    names = {}
    for language, code in EXAMPLES[page]:
        if language == "python":
            if re.search(r"\bspark\.", code):
                names["spark"] = request.getfixturevalue("spark")
            exec(code.replace('"demo/', f'"{tmp_path}/demo/'), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "python":
                subprocess.run([sys.executable, ROOT / arguments[0], *arguments[1:]], check=True)
                continue
            assert program == "lrspark"
            assert main(arguments) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_flag():
    actions = [action for parser in build_parsers().values() for action in parser._actions]
    flags = {
        action.option_strings[-1]
        for action in actions
        if action.option_strings and action.help != argparse.SUPPRESS
    }
    named = set(re.findall(r"--[\w-]+", (ROOT / "docs/reference.md").read_text()))
    assert flags - named <= {"--version"}
