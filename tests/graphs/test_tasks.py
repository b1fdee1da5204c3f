"""What the engine does on integers that no public question asks for yet."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgm.engine.conditioned import ConditionedModel
from pgm.engine.eliminator import Eliminator
from pgm.engine.evidence import NO_EVIDENCE, Evidence
from pgm.engine.planning.search import BRIEF_EFFORT, search
from pgm.engine.tables import pack
from pgm.engine.task import ABSENT, MAX, SUM, Skeleton, Task
from pgm.inference.lowering.network import Network
from pgm.limits import Limits
from pgm.runtime.hardware import Hardware
from pgm.runtime.ragged import Ragged, ints
from pgm.tuning import TUNING
from tests.strategies import assert_logs_close, grid


def random_model(random):
    """A few tables with zeros, over two to six variables that each have a table of their own."""
    sizes = random.integers(1, 4, random.integers(2, 7))
    scopes = [[each] for each in range(len(sizes))]
    scopes += [random.permutation(len(sizes))[: random.integers(4)].tolist() for _ in range(5)]
    tables = [random.choice([0, 0.5, 1, 2, 3, 7, 1e-90], sizes[scope]) for scope in scopes]
    return Skeleton(sizes, Ragged.of(scopes)), scopes, [np.array(each) for each in tables]


def log_product(sizes, scopes, tables):
    logs = np.zeros(sizes)
    with np.errstate(divide="ignore"):
        for states in itertools.product(*map(range, sizes)):
            for scope, table in zip(scopes, tables, strict=True):
                logs[states] += np.log(table[tuple(states[each] for each in scope)])
    return logs


def outcome(task, stored, evidence=NO_EVIDENCE, memory=1e9):
    eliminator = Eliminator(Limits(memory, 1e12), Hardware(device=TUNING.device))
    return eliminator.run(eliminator.planned("key", task, search, BRIEF_EFFORT), stored, evidence)


@pytest.mark.usefixtures("each_path")
@given(st.integers(0, 10**6), st.lists(st.sampled_from([SUM, MAX]), min_size=1, max_size=5))
def test_sums_and_maxima_alternate(seed, operators):
    random = np.random.default_rng(seed)
    skeleton, scopes, tables = random_model(random)
    stages = random.integers(0, len(operators), len(skeleton.sizes))
    expected = log_product(skeleton.sizes, scopes, tables)
    for stage, operator in enumerate(operators):
        add = np.maximum if operator == MAX else np.logaddexp
        for axis in (stages == stage).nonzero()[0]:
            expected = add.reduce(expected, axis, keepdims=True)
    task = Task(skeleton, np.arange(len(scopes)), stages, tuple(operators))
    with outcome(task, pack(tables, [False] * len(tables))) as run:
        assert_logs_close(run.log_total, expected.item())


@pytest.mark.usefixtures("each_path")
@given(st.integers(0, 10**6))
def test_an_outside_is_the_derivative_even_at_a_zero(seed):
    """Z is linear in each entry, so its derivative is Z with that entry one and the rest zero."""
    random = np.random.default_rng(seed)
    skeleton, scopes, tables = random_model(random)
    sizes, evidence = skeleton.sizes, Evidence({0: int(skeleton.sizes[0]) - 1}, {})
    expected = []
    for number, table in enumerate(tables):
        for one_hot in np.eye(table.size):
            changed = [*tables[:number], one_hot.reshape(table.shape), *tables[number + 1 :]]
            expected.append(np.logaddexp.reduce(log_product(sizes, scopes, changed)[-1], None))

    stages = ints([ABSENT] + [0] * (len(sizes) - 1))
    task = Task(skeleton, np.arange(len(scopes)), stages, observed=ints([0]), wants_outsides=True)
    stored, found = pack(tables, [False] * len(tables)), np.full(len(expected), -np.inf)
    with outcome(task, stored, evidence) as run:
        found[run.plan.unsliced.stored_places(stored, evidence.states)] = run.results
    assert_logs_close(found, expected)


@pytest.mark.parametrize("wanted", ["wants_outsides", "wants_table_marginals"])
@pytest.mark.parametrize(("width", "memory", "is_sliced"), [(40, 3.5e6, False), (14, 2.5e5, True)])
def test_results_for_tables_are_made_to_fit_their_memory(wanted, width, memory, is_sliced):
    network = Network(grid(14, width))
    stages = np.zeros(len(network.variables), np.int64)
    task = Task(network.skeleton, np.arange(network.n_tables), stages, **{wanted: True})
    with outcome(task, network.stored) as free:
        assert free.plan.peak_bytes > memory
    with outcome(task, network.stored, memory=memory) as tight:
        assert tight.plan.peak_bytes <= memory
        assert (tight.plan.n_slices > 1) == is_sliced
    places = [run.plan.unsliced.stored_places(network.stored, ints([])) for run in (free, tight)]
    assert_logs_close(tight.results[places[1].argsort()], free.results[places[0].argsort()])


@given(st.integers(0, 10**6))
def test_a_conditioned_model_scores_and_rules_out_truly(seed):
    random = np.random.default_rng(seed)
    skeleton, scopes, tables = random_model(random)
    sizes, likelihood = skeleton.sizes, random.normal(size=skeleton.sizes[1])
    evidence = Evidence({0: int(sizes[0]) - 1}, {1: likelihood})
    model = ConditionedModel(skeleton, pack(tables, [False] * len(tables)), evidence)
    logs, live = log_product(sizes, scopes, tables)[-1], model.live_states(range(len(tables)))
    for states in itertools.product(*map(range, sizes[1:])):
        assert_logs_close(model.log_score(ints([0, *states])), logs[states] + likelihood[states[0]])
        is_live = all(state in own for state, own in zip(states, live[1:], strict=True))
        assert is_live or logs[states] == -np.inf
