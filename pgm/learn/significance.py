"""Testing independence claims against data, by the G-test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pgm.arguments import checked_amount
from pgm.cases.counting import complete_rows, count, joint_codes
from pgm.cases.rows import Cases, Reading, Rows, RowWeights, States, read_cases
from pgm.errors import InvalidQuestion, TooLarge, warn_caller
from pgm.factors.coding import Missing, observed_in
from pgm.factors.variable import Name, Names, State, as_mapping, as_names, is_mapping
from pgm.models.model import Model
from pgm.models.structure import Claim, checked_claim
from pgm.runtime.ragged import Floats, Ints

MOST_CELLS, MOST_TESTS = 10_000_000, 100_000
_SHUFFLES, _MOST_DRAWS = 1000, 20_000_000
_MOST_SHUFFLED_ROWS = 10**9  # NumPy's limit
# If this many of those beat the data, p is far from any usual alpha.
_FIRST_SHUFFLES = 50
_CLEARLY_LARGE = 12


@dataclass(frozen=True)
class GTest:
    """Whether the data are consistent with a claim.

    It is truthy unless they reject it, which is no proof.

    `p_value` is the chance of a statistic this large if the claim holds. `adjusted_p_value` allows
    for the other claims tested with it, and is what is compared with `alpha`. `is_sparse` says that
    the counts were too small for the chi-square law, so that the p-value comes from shuffled
    tables.
    """

    claim: Claim
    statistic: float
    degrees_of_freedom: int
    p_value: float
    adjusted_p_value: float
    alpha: float
    n_rows: int
    is_sparse: bool

    def __bool__(self) -> bool:
        return self.adjusted_p_value > self.alpha

    @property
    def verdict(self) -> str:
        """The outcome, in words."""
        if not self.degrees_of_freedom:
            return "untested: the data never vary both sides in one context"
        return "not rejected by the data" if self else "rejected by the data"

    def __repr__(self) -> str:
        adjusted = f" ({self.adjusted_p_value:.3g} allowing for the other claims)" * (
            self.adjusted_p_value != self.p_value
        )
        sparse = (
            "\n  the counts are sparse, so p comes from shuffled tables, "
            "and a dependence may go unseen" * self.is_sparse
        )
        figures = (
            f"G = {self.statistic:.4g} on {self.degrees_of_freedom} degrees of "
            f"freedom from {self.n_rows:,} rows"
        )
        return (
            f"{self.claim}: {self.verdict}\n  {figures}, p = {self.p_value:.3g}{adjusted}{sparse}"
        )


def g_test(
    data: Rows,
    x: Names,
    y: Names,
    given: Names | Mapping[Name, State] = None,
    alpha: float = 0.05,
    *,
    missing: Missing = None,
    encoding: str | None = None,
    header: int | None = None,
    ignore: Names = None,
    weights: RowWeights = None,
    states: States = None,
) -> GTest:
    """Test one claim on the rows that show all its variables.

    With a dict for `given`, only on rows in that context.

    The other options are those of [every table of cases](cases.md). Weights must be whole counts.
    """
    context = observed_in(given) if is_mapping(given) else {}
    conditions = list(context) if is_mapping(given) or given is None else as_names(given)
    claim = checked_claim(as_names(x), as_names(y), conditions)
    names = [*claim.x, *claim.y, *claim.given, *as_mapping(states, "states")]
    reading = Reading(missing, encoding, header, ignore, weights, states)
    cases = read_cases(data, dict.fromkeys(names), reading, may_have_others=True)
    return run_tests(cases, [(claim, context)], alpha)[0]


def g_tests(
    model: Model,
    data: Rows,
    alpha: float = 0.05,
    *,
    missing: Missing = None,
    encoding: str | None = None,
    header: int | None = None,
    ignore: Names = None,
    weights: RowWeights = None,
    states: States = None,
) -> list[GTest]:
    """Test all that a graph implies, with an error rate of `alpha` for the lot.

    The options are `g_test`'s.
    """
    cases = read_cases(
        data, model.declared, Reading(missing, encoding, header, ignore, weights, states)
    )
    return run_tests(cases, [(claim, {}) for claim in implied_claims(model, cases)], alpha)


def implied_claims(model: Model, cases: Cases) -> list[Claim]:
    """One for each two variables that are not adjacent, if the data has all that it needs."""
    pairs: dict[frozenset[Name], Claim] = {}
    claims = model.independencies()
    for claim in claims:
        for a, b in product(claim.x, claim.y):
            if {a, b, *claim.given} <= cases.columns.keys():
                pairs.setdefault(frozenset((a, b)), Claim([a], [b], claim.given))
        if len(pairs) > MOST_TESTS:
            raise TooLarge(
                f"the graph implies more than the limit of {MOST_TESTS:,} tests; "
                "name the claims to test"
            )
    absent = [name for name in model.declared if name not in cases.columns]
    if absent and claims and not pairs:
        raise InvalidQuestion(f"no claim can be tested, since {cases.lacking(absent)}")
    if absent and cases.other_headings:
        warn_caller(f"some claims may go untested, since {cases.lacking(absent)}")
    return list(pairs.values())


def run_tests(
    cases: Cases, claims: list[tuple[Claim, Mapping[Name, State]]], alpha: float = 0.05
) -> list[GTest]:
    """Each claim with its context. The p-values are adjusted by Holm's method."""
    if not 0.0 < checked_amount(alpha, "alpha") < 1.0:
        raise InvalidQuestion(f"alpha must lie between 0 and 1, not {alpha}")
    if cases.weights is not None and (cases.weights % 1.0).any():
        raise InvalidQuestion(
            "a G-test counts observations, so the rows' weights must be whole numbers"
        )
    tests = [_test(cases, claim, context, alpha) for claim, context in claims]
    highest = 0.0
    for rank, place in enumerate(np.argsort([each.p_value for each in tests], kind="stable")):
        highest = max(highest, min(1.0, (len(tests) - rank) * tests[place].p_value))
        tests[place] = replace(tests[place], adjusted_p_value=highest)
    return tests


def _test(cases: Cases, claim: Claim, context: Mapping[Name, State], alpha: float) -> GTest:
    names = [*claim.x, *claim.y, *claim.given]
    if absent := [name for name in names if name not in cases.columns]:
        raise InvalidQuestion(cases.lacking(absent))
    used = complete_rows(cases, names)
    for name, state in context.items():
        used = used.of_rows((used.columns[name] == used.variables[name].index(state)).nonzero()[0])
    (z, x, y), shape = zip(
        *(joint_codes(used, part, most=1000) for part in (claim.given, claim.x, claim.y)),
        strict=True,
    )
    if math.prod(shape) > MOST_CELLS:
        raise TooLarge(
            f"testing {claim} takes a table of {math.prod(shape):,} cells; "
            f"the limit is {MOST_CELLS:,}"
        )
    counts = (
        count(used, (z * shape[1] + x) * shape[2] + y, math.prod(shape))
        .astype(np.int64)
        .reshape(shape)
    )
    # A state that a context never shows gives it no freedom, and a context with none says nothing.
    freedoms = np.maximum(counts.any(axis=2).sum(axis=1) - 1, 0) * np.maximum(
        counts.any(axis=1).sum(axis=1) - 1, 0
    )
    counts, freedom = counts[freedoms > 0], int(freedoms.sum())
    rows, columns = counts.sum(axis=2), counts.sum(axis=1)
    margins = _x_log_x(rows.sum(axis=1)).sum() - _x_log_x(rows).sum() - _x_log_x(columns).sum()
    statistic = max(2.0 * float(_x_log_x(counts).sum() + margins), 0.0)
    expected = rows[:, :, None] * columns[:, None, :] / rows.sum(axis=1)[:, None, None]
    expected = expected[expected > 0]
    is_sparse = bool(freedom and (expected.min() < 1.0 or (expected < 5.0).mean() > 0.2))
    p = _chi_square_tail(statistic, freedom) if freedom else 1.0
    if is_sparse and counts.sum() < _MOST_SHUFFLED_ROWS:
        shuffled = 2.0 * (_shuffled(rows, columns, _FIRST_SHUFFLES) + margins)
        if np.count_nonzero(shuffled >= statistic) < _CLEARLY_LARGE:
            shuffled = 2.0 * (_shuffled(rows, columns, _SHUFFLES) + margins)
        p = float(_p_from_shuffles(statistic, shuffled, p))
    shown = claim._replace(
        given=[f"{name}={context[name]}" if name in context else name for name in claim.given]
    )
    return GTest(shown, statistic, freedom, p, p, alpha, int(used.total_weight), is_sparse)


def _x_log_x(counts: Ints) -> Floats:
    terms: Floats = np.log(np.maximum(counts, 1.0)) * counts
    return terms


def _shuffled(rows: Ints, columns: Ints, most: int) -> Floats:
    """The sum of n log n over the cells of random tables with these margins, a cell at a time."""
    random = np.random.default_rng(0)
    n = min(max(_MOST_DRAWS // (rows.size * columns.shape[1]), 100), most)
    sums: Floats = np.zeros(n)
    left = np.repeat(columns.T[:, :, None], n, axis=2)
    for row_total in rows.T[rows.any(axis=0)]:
        to_place = np.repeat(row_total[:, None], n, axis=1)
        beyond = left.sum(axis=0)
        for column in left:
            beyond -= column
            cell = random.hypergeometric(column, beyond, to_place)
            column -= cell
            to_place -= cell
            sums += _x_log_x(cell).sum(axis=0)
    return sums


def _p_from_shuffles(statistic: float, shuffled: Floats, nominal: float) -> float:
    """Past every shuffle: the larger of the nominal tail and a chi-square's fitted to them."""
    n_as_large = np.count_nonzero(shuffled >= statistic - 1e-7 * (1.0 + statistic))
    p = (n_as_large + 1) / (len(shuffled) + 1)
    if n_as_large or shuffled.var() < 1e-12:
        return p
    freedom = math.ceil(2.0 * shuffled.mean() ** 2 / shuffled.var())
    scale = math.sqrt(shuffled.var() / (2.0 * freedom))
    return min(
        p, max(nominal, _chi_square_tail((statistic - shuffled.mean()) / scale + freedom, freedom))
    )


def _chi_square_tail(statistic: float, freedom: int) -> float:
    """For whole degrees of freedom this is a finite sum, so SciPy need not be required."""
    if statistic <= 0.0:
        return 1.0
    half, offset = statistic / 2.0, freedom % 2 / 2.0
    terms = (
        math.exp((n + offset) * math.log(half) - half - math.lgamma(n + offset + 1.0))
        for n in range(freedom // 2)
    )
    return min(1.0, math.fsum(terms) + (math.erfc(math.sqrt(half)) if offset else 0.0))
