"""`pgm.learn_network` and `pgm.structure_score`."""

from __future__ import annotations  # or naming np.random would import it

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from pgm.arguments import checked_amount, checked_count, checked_jobs, seeded
from pgm.cases.rows import Cases, Reading, Rows, RowWeights, States, read_cases
from pgm.errors import InvalidQuestion, TooLarge, warn_caller
from pgm.factors.coding import Missing
from pgm.factors.variable import Name, Names
from pgm.inference.variable_elimination import VariableElimination
from pgm.learn.bins import Bins, prepared
from pgm.learn.fitting import fit
from pgm.learn.starts import is_complete
from pgm.learn.structure.gaps import FilledRows
from pgm.learn.structure.rules import Rules, Tiers, rules_for
from pgm.learn.structure.scoring import BIC, data_of
from pgm.learn.structure.search import Found, GraphSearch
from pgm.models.dgm import DGM
from pgm.models.model import Edges
from pgm.results import StructureReport
from pgm.runtime.progress import counted

_N_REFILLS = 4
_ROWS_SAMPLED = 25_000
_MOST_WORK_PER_ROW = 2e5  # multiply-adds, for EM
_TOLERANCE = 1e-5  # of EM, for each row


def learn_network(
    data: Rows,
    required: Edges = (),
    forbidden: Edges = (),
    tiers: Tiers = None,
    max_parents: int | None = None,
    score: str = "bic",
    effort: float = 1,
    seed: int | np.random.Generator | None = 0,
    *,
    bins: Bins = None,
    bootstrap: int = 0,
    pseudocount: float = 1.0,
    equivalent_sample_size: float | None = None,
    n_jobs: int | None = None,
    missing: Missing = None,
    encoding: str | None = None,
    header: int | None = None,
    ignore: Names = None,
    weights: RowWeights = None,
    states: States = None,
) -> DGM:
    """A fitted DGM with a variable for each column, and the best graph that a search finds.

    [Learning a network](learning.md) describes the options. Those from `missing` on are those of
    [every table of cases](cases.md).
    """
    prior_weight = _prior_weight(score, equivalent_sample_size)
    search = Search(
        prior_weight, checked_amount(effort, "effort"), seeded(seed), checked_jobs(n_jobs)
    )
    checked_count(bootstrap, "bootstrap")
    checked_amount(pseudocount, "pseudocount")
    raw = read_cases(data, None, Reading(missing, encoding, header, ignore, weights, states))
    cases, left_out = prepared(telling_rows(raw), bins, states or ())
    rules = rules_for(cases.variables, left_out, required, forbidden, tiers, max_parents)
    return search.network(cases, left_out, rules, pseudocount, bootstrap)


def structure_score(
    model: DGM,
    data: Rows,
    score: str = "bic",
    *,
    equivalent_sample_size: float | None = None,
    missing: Missing = None,
    encoding: str | None = None,
    header: int | None = None,
    ignore: Names = None,
    weights: RowWeights = None,
    states: States = None,
) -> float:
    """The score of a DGM's graph on data, in natural logs; higher is better.

    With missing values there is only BIC, of the likelihood that EM reaches.
    """
    if not isinstance(model, DGM):
        raise InvalidQuestion(f"only a DGM's graph has a score, and not a {type(model).__name__}")
    prior_weight = _prior_weight(score, equivalent_sample_size)
    reading = Reading(missing, encoding, header, ignore, weights, states)
    cases, parents = (
        telling_rows(read_cases(data, model.declared, reading)),
        model.structure.parents,
    )
    if absent := [name for name in parents if name not in cases.columns]:
        raise InvalidQuestion(cases.lacking(absent))
    if is_complete(cases, parents):
        rules = rules_for(cases.variables, {}, model.structure.edges())
        search = Search(prior_weight, 0.0, seeded(0), None)
        return search.over(FilledRows(cases, search.random), rules).score_of_required()
    if prior_weight != BIC:
        raise InvalidQuestion('BDeu needs rows without missing values; use score="bic"')
    sizes = {name: variable.size for name, variable in cases.variables.items()}
    n_parameters = sum(
        (sizes[name] - 1) * math.prod(map(sizes.__getitem__, own)) for name, own in parents.items()
    )
    bare = DGM.from_parents({name: list(own) for name, own in parents.items()})
    log_likelihood = fit(bare, cases).report.history[-1]
    return float(log_likelihood - n_parameters * math.log(cases.total_weight) / 2)


def _prior_weight(score: str, size: float | None) -> float:
    if str(score).lower() not in ("bic", "bdeu"):
        raise InvalidQuestion(f'score must be "bic" or "bdeu", not {score!r}')
    if score.lower() == "bic":
        if size is not None:
            raise InvalidQuestion('equivalent_sample_size goes with score="bdeu"')
        return BIC
    if size is not None and not checked_amount(size, "equivalent_sample_size"):
        raise InvalidQuestion("equivalent_sample_size must be above zero")
    return float(size or 1.0)


def telling_rows(cases: Cases) -> Cases:
    """Those of any weight that show anything."""
    tells = np.zeros(cases.n_rows, np.bool_)
    for name in cases.columns:
        tells |= cases.shows(name)
    (rows,) = (tells & (cases.row_weights > 0.0)).nonzero()
    if not len(rows):
        raise InvalidQuestion("there are no rows to learn from")
    return cases if len(rows) == cases.n_rows else cases.of_rows(rows)


def _is_wide(bare: DGM, cases: Cases) -> bool:
    engine = VariableElimination(fit(bare, cases.of_rows(slice(0)), pseudocount=1), "min_fill")
    try:
        return engine.plan().work > _MOST_WORK_PER_ROW
    except TooLarge:
        return True


class Search(NamedTuple):
    prior_weight: float
    effort: float
    random: np.random.Generator
    n_jobs: int | None

    def network(
        self,
        cases: Cases,
        left_out: dict[Name, str],
        rules: Rules,
        pseudocount: float,
        n_resamples: int = 0,
    ) -> DGM:
        reasons = "; ".join(f"{name!r}, since {why}" for name, why in list(left_out.items())[:12])
        if not cases.variables:
            raise InvalidQuestion(f"no column is left to learn from without {reasons}")
        if left_out:
            warn_caller(
                f"these columns are left out: {reasons}. "
                "Confirm that with ignore= (--ignore), or keep them with bins= (--bins)"
            )
        names, found = list(cases.variables), self._best(cases, rules)
        parents = {
            name: [names[each] for each in own]
            for name, own in zip(names, found.parents, strict=True)
        }
        net = self._fitted(DGM.from_parents(parents), cases, found, pseudocount)
        times: Counter[frozenset[Name]] = Counter()
        for _ in counted(n_resamples, "is resampling"):
            for name, own in zip(
                names, self._best(self._resampled(cases), rules).parents, strict=True
            ):
                times.update(frozenset((names[each], name)) for each in own)
        arcs = net.structure.edges() if n_resamples else []
        confidence = {arc: times[frozenset(arc)] / n_resamples for arc in arcs}
        net.report = StructureReport(
            found.score, tuple(net.reversible_arcs()), left_out, confidence, net.report
        )
        return net

    def _fitted(self, bare: DGM, cases: Cases, found: Found, pseudocount: float) -> DGM:
        """EM eliminates once for each row, so the gaps of a wide graph are drawn instead."""
        if not is_complete(cases, cases.variables) and _is_wide(bare, cases):
            cases = FilledRows(cases, self.random).several_draws(found.parents)
        net: DGM = fit(bare, cases, pseudocount=pseudocount, tolerance=_TOLERANCE)
        return net

    def over(self, rows: FilledRows, rules: Rules) -> GraphSearch:
        data = data_of(rows.sizes, rows.codes, rows.weights, self.prior_weight)
        return GraphSearch(data, rules, self.random, self.n_jobs)

    def _best(self, cases: Cases, rules: Rules) -> Found:
        """More rows support larger families, which are slow to try, so a sample finds the way."""
        rows, start, effort = FilledRows(cases, self.random), None, self.effort
        if cases.n_rows > 2 * _ROWS_SAMPLED:
            sample = cases.of_rows(self.random.choice(cases.n_rows, _ROWS_SAMPLED, replace=False))
            start, effort = (
                self._best(sample, rules).parents,
                effort * (_ROWS_SAMPLED / cases.n_rows) ** 2,
            )
        for _ in range(_N_REFILLS * rows.has_gaps):
            rows.refill(start or self.over(rows, rules).run(0.0).parents)
        return self.over(rows, rules).run(effort, start)

    def _resampled(self, cases: Cases) -> Cases:
        if cases.weights is None:
            return cases.of_rows(self.random.integers(cases.n_rows, size=cases.n_rows))
        total = cases.total_weight
        times = self.random.multinomial(max(round(total), 1), cases.weights / total)
        return Cases(cases.n_rows, cases.variables, cases.columns, times.astype(np.float64))
