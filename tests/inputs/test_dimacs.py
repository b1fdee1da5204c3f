"""DIMACS CNF and WCNF."""

import gzip

import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE

CNF = "c an example\np cnf 4 3\n1 -2 0\n2 3 0\n-1 -3 0\n"


@pytest.fixture
def loaded(tmp_path):
    def load(text, name="problem.cnf"):
        data = text if isinstance(text, bytes) else text.encode()
        (tmp_path / name).write_bytes(data)
        return pgm.load(tmp_path / name)

    return load


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (CNF, "a.cnf"),
        (CNF, "a.txt"),
        (CNF.upper().replace("\n", "\r\n").encode("utf-16"), "A.CNF"),
        (gzip.compress(CNF.encode(), mtime=0), "a.cnf.gz"),
        ("p  cnf\t4 3\n\n 1\n-2 0 2 3\nc between\n0 -1 -3 -3", "a.cnf"),
        (CNF + "%\n0\n", "satlib.cnf"),
    ],
)
def test_clauses(loaded, text, name):
    graph = loaded(text, name)
    assert list(graph.variables) == [1, 2, 3, 4]
    assert all(isinstance(each, pgm.Clause) for each in graph.factors)
    assert VE(graph).count_solutions() == 4
    assert VE(graph).marginal(3, {1: 1})[0] == 1.0


def test_empty_and_idle_clauses(loaded):
    assert VE(loaded("p cnf 2 1\n1 -1 0")).count_solutions() == 4
    assert VE(loaded("p cnf 2 2\n1 0\n0")).count_solutions() == 0
    assert VE(loaded("p cnf 70 0")).count_solutions() == 2**70


@pytest.mark.parametrize(
    "text", ["p wcnf 2 4 99\n99 -1 -2 0\n3 1 0\n4.5 2 0\n0 1 0", "h -1 -2 0\n3 1 0\n4.5 2 0\n0 1 0"]
)
def test_weights(loaded, text):
    best = VE(loaded(text, "a.wcnf")).argmax()
    assert (best.assignment, best.log_score) == ({1: 0, 2: 1}, approx(4.5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p cnf 2 1\n1 3 0", "line 2: expected a variable from 1 to 2"),
        ("p cnf 2 1\nx1 2 0", "line 2: .* found 'x1'"),
        ("p cnf 2 3\n1 0\n2", "does not end in 0"),
        ("p cnf 2 2\n1 0", "declares 2 clauses but has 1"),
        ("1 2 0", "needs the line 'p cnf"),
        ("p cnf 2\n", "expected 'p cnf"),
        ("p cnf 99999999999 0", "limit"),
        ("p wcnf 1 1\n-2 1 0", "weight that is not negative"),
        ("", "no clause"),
    ],
)
def test_faults_are_placed(loaded, text, message):
    with pytest.raises(pgm.FormatError, match=message):
        loaded(text)


def test_it_is_not_written(tmp_path):
    with pytest.raises(pgm.FormatError, match="save it as .json"):
        pgm.save(pgm.MRF(), tmp_path / "a.cnf")
