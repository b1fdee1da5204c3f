"""Every question against enumeration, on every kind of model and order."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgm
from tests import naive
from tests.strategies import assert_logs_close, cases, orders, subsets

pytestmark = pytest.mark.usefixtures("each_path")


def engine(data, case, last=()):
    return pgm.VariableElimination(case.model, data.draw(orders(case.states, last)))


def answer(question, case, joint, *arguments, **options):
    """The answer, or None after checking that impossible evidence raises."""
    if joint.total:
        return question(*arguments, **case.evidence, **options)
    with pytest.raises(pgm.ImpossibleEvidence):
        question(*arguments, **case.evidence, **options)
    return None


@given(cases(), st.data())
def test_log_partition(case, data):
    assert_logs_close(
        engine(data, case).log_partition(**case.evidence), naive.log(case.joint().total)
    )


@given(cases(), st.data())
def test_any_joint(case, data):
    joint, names = case.joint(), data.draw(subsets(case.states, 4))
    if found := answer(engine(data, case).marginal, case, joint, names):
        assert found.names == names
        assert_logs_close(found.log_values, joint.log_posterior(names))


@given(cases(), st.data())
def test_all_marginals(case, data):
    joint, names = case.joint(), data.draw(st.none() | subsets(case.states))
    found = answer(engine(data, case).marginals, case, joint, names)
    if found is not None:
        assert list(found) == (list(case.states) if names is None else names)
        for name, marginal in found.items():
            assert_logs_close(marginal.log_values, joint.log_posterior([name]))


@given(cases(), st.data())
def test_max_marginals(case, data):
    joint, names = case.joint(), data.draw(st.none() | subsets(case.states))
    found = answer(engine(data, case).max_marginals, case, joint, names)
    if found is not None:
        assert list(found) == (list(case.states) if names is None else names)
        for name, marginal in found.items():
            assert_logs_close(
                marginal.log_values, list(map(naive.log, joint.over([name], max).values()))
            )


@given(cases(), st.data(), st.sampled_from([1, 2, 5, 1000]))
def test_argmax_and_top_k_of_everything_or_a_subset(case, data, k):
    joint, names = case.joint(), data.draw(st.none() | subsets(case.states))
    free = [name for name in (case.states if names is None else names) if name not in case.given]
    ve, weights = engine(data, case, last=free), joint.over(free)
    if found := answer(ve.top_k, case, joint, k, names):
        first = ve.argmax(names, **case.evidence)
        assert_logs_close(first.log_score, found[0].log_score)
        assert first == found[0] or first.report or found[0].report  # a search may take another tie
        assert all(list(each.assignment) == free for each in found)
        keys = [tuple(each.assignment.values()) for each in found]
        assert len(set(keys)) == len(keys)
        best = sorted(filter(None, weights.values()), reverse=True)[:k]
        assert_logs_close([each.log_score for each in found], list(map(naive.log, best)))
        assert_logs_close(
            [each.log_score for each in found], [naive.log(weights[key]) for key in keys]
        )
        assert_logs_close(
            [each.log_probability for each in found],
            [naive.log(each / joint.total) for each in best],
        )
    else:
        assert not joint.total


@given(cases(), st.data())
def test_samples_follow_the_posterior(case, data):
    n, joint = 4000, case.joint()
    names = data.draw(st.none() | subsets(case.states)) or None
    if columns := answer(engine(data, case).sample, case, joint, n, names, seed=1):
        counts = Counter(zip(*(column.tolist() for column in columns.values()), strict=True))
        assert counts.total() == n
        for key, weight in joint.over(list(columns)).items():
            p = float(weight / joint.total)
            assert abs(counts[key] - n * p) <= (
                5 * math.sqrt(n * p * (1 - p)) + 3 if p > 1e-9 else 0.5
            )


@given(cases(), st.data())
def test_a_reused_plan_answers_for_the_new_evidence(case, data):
    ve = engine(data, case)
    for _ in range(3):
        case.given = {name: data.draw(st.sampled_from(case.states[name])) for name in case.given}
        case.likelihood = {
            name: weights[1:] + weights[:1] for name, weights in case.likelihood.items()
        }
        joint, name = case.joint(), next(iter(case.states))
        if found := answer(ve.marginal, case, joint, name):
            assert_logs_close(found.log_values, joint.log_posterior([name]))


@given(cases())
def test_a_conflict_is_impossible_and_has_nothing_to_spare(case):
    def is_possible(names):
        parts = (
            {name: part[name] for name in names if name in part} for part in case.evidence.values()
        )
        return naive.Joint(case.states, case.tables, *parts).total > 0

    try:
        pgm.VariableElimination(case.model).marginals(**case.evidence)
    except pgm.ImpossibleEvidence as error:
        conflict = error.conflict
    else:
        assert is_possible(case.states)
        return
    assert not is_possible(conflict)
    assert all(is_possible(set(conflict) - {name}) for name in conflict)


MIN_SUM = pgm.Semiring(np.minimum, np.add, from_log=np.negative, to_log=np.negative)
COUNTING = pgm.Semiring(
    np.add, np.multiply, from_log=lambda logs: (logs > -np.inf).astype(int), to_log=np.log
)
BOOLEAN = pgm.Semiring(
    np.logical_or, np.logical_and, np.isfinite, lambda truth: np.where(truth, 0.0, -np.inf)
)


@pytest.mark.parametrize(
    ("semiring", "combine"),
    [
        (pgm.SUM_PRODUCT, sum),
        (pgm.MAX_PRODUCT, max),
        (MIN_SUM, max),
        (COUNTING, lambda weights: sum(map(bool, weights))),
        (BOOLEAN, any),
    ],
)
@given(cases(), st.data())
@settings(max_examples=settings().max_examples // 3)  # for each semiring and each path
def test_eliminate_in_any_semiring(semiring, combine, case, data):
    states = {name: case.states[name] for scope, _ in case.tables for name in scope}
    keep = data.draw(subsets(states, 3)) if states else []
    found = pgm.eliminate(case.model.factors, keep, data.draw(orders(states)), semiring)
    assert found.names == keep
    expected = naive.Joint(states, case.tables).over(keep, combine)
    assert_logs_close(found.log_values, list(map(naive.log, expected.values())))
