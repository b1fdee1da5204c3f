"""The manual's snippets and the examples run, and print what the manual says."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import pytest

import pgm
from pgm.cli import main
from tests import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "pycon")], ids=lambda page: page.name
)
def test_python_snippets(page):
    session = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {"pgm": pgm}, page.name, None, 0
    )
    assert doctest.DocTestRunner(optionflags=FLAGS).run(session).failed == 0


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name
)
def test_commands(page, capsys):
    for entry in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, _, expected = entry.partition("\n")
        main(shlex.split(command)[1:])
        printed = "".join(capsys.readouterr())
        assert doctest.OutputChecker().check_output(expected, printed, FLAGS), (
            f"{command}\n{printed}"
        )


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_reference_is_the_docstrings():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), (
        "run python -m tests.reference"
    )


def test_ci_runs_the_readmes_test_command():
    (command,) = (
        line for block in blocks(PAGES[0], "sh") for line in block.splitlines() if "pytest" in line
    )
    assert command in (ROOT / ".ci/run").read_text()


PRINTED = {
    "chain_as_elimination": "The Viterbi path is the general argmax: True",
    "decoders": "Marginal decoding: b c, with probability 0.00",
    "three_junctions": "Explaining away",
    "label_bias": "MEMM: r i b is read as rob\nCRF: r i b is read as rib",
    "bilstm_crf": "with the CRF layer: accuracy 100.00%",
    "grid_crf": "Every weight is within 0.2 of the truth: True",
    "denoise": "after denoising: 0.",
    "ngram": "the _ sat: cat",
    "colourings": "Colourings: 120\nLowest price: 40",
    "sudoku": "3 4 5 2 8 6 1 7 9\nSolutions: 1",
    "ldpc_code": "3.5 dB",
    "fault_tree": "P(down) = 0.002",
    "spin_glass": "The ground state has the energy -1",
    "six_variables": "induced width 4",
    "two_cliques": "Equal to the product of its marginals: True",
}


@pytest.mark.parametrize(
    "example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.stem
)
def test_examples(example, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [example.name])
    runpy.run_path(str(example), run_name="__main__")
    assert PRINTED[example.stem] in capsys.readouterr().out
