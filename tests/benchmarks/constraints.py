"""Decoding beside the ldpc package, constraints, a spin glass, and a phylogeny beside PyTorch.

Pass any of "decoding", "constraints", "spins" and "phylogeny" for only those.
"""

import math
import sys
import time

import numpy as np

import pgm
from tests.benchmarks.timing import Ratios, duration, seconds

# The length, the degree of a check, and Eb/N0 in dB: once where some words fail, and once above.
CODES = [(n, 6, each) for n in (1020, 10_020) for each in ((1.75, 3.0) if n < 2000 else (1.3, 2.5))]
CODES += [(n, 30, each) for n in (1020, 10_020) for each in ((4.2, 5.5) if n < 2000 else (3.9, 5))]
MOST_ITERATIONS = 50


def checks_of(n, degree, random):
    """Gallager's construction, with three checks on each bit."""
    return np.concatenate([random.permutation(n).reshape(-1, degree) for _ in range(3)])


def decoding():
    import scipy.sparse
    from ldpc import BpDecoder

    batches, singles = Ratios("a word in a batch", "ldpc"), []
    for n, degree, decibels in CODES:
        random = np.random.default_rng(n + degree)
        checks, bits = checks_of(n, degree, random), [pgm.Variable(i, 2) for i in range(n)]
        code = pgm.FactorGraph()
        for bit in bits:
            code.add_variable(bit)
        for row in checks:
            code.add(pgm.Parity([bits[i] for i in row]))
        engine = pgm.LoopyBP(code, until_satisfied=True, max_iterations=MOST_ITERATIONS)
        noise = math.sqrt(1 / (2 * (1 - 3 / degree) * 10 ** (decibels / 10)))
        received = 1.0 + noise * random.normal(size=(1_020_000 // n, n))  # of the word of zeros
        ones = 1 / (1 + np.exp(2 * received / noise**2))
        chances = np.stack([1 - ones, ones], axis=-1)
        by_name = {i: chances[:, i] for i in range(n)}
        ours = seconds(lambda _, a=engine, b=by_name: a.marginals_batch(None, likelihood=b), 1)
        found = engine.marginals_batch(None, likelihood=by_name).to_array()
        n_errors = (found[..., 1] >= 0.5).any(axis=1).sum()

        rows = np.arange(len(checks)).repeat(degree)
        matrix = scipy.sparse.csr_matrix((np.ones(checks.size, np.uint8), (rows, checks.ravel())))
        flips, hard = np.minimum(ones, 1 - ones), (ones > 0.5).astype(np.uint8)
        peers = []
        for schedule in ("parallel", "serial"):
            decoder = BpDecoder(
                matrix,
                error_rate=0.1,
                max_iter=MOST_ITERATIONS,
                bp_method="product_sum",
                schedule=schedule,
                input_vector_type="received_vector",
            )
            wrong, start = 0, time.perf_counter()
            for own, word in zip(flips, hard, strict=True):
                decoder.update_channel_probs(own)
                wrong += decoder.decode(word).any()
            peers.append((time.perf_counter() - start, wrong))
        theirs, case = min(peers)[0], f"{n:,} bits, degree {degree}, {decibels} dB"
        errors = f"frame errors in {len(ones)}: {n_errors} against {[int(e) for _, e in peers]}"
        batches.add(case, ours / len(ones), theirs / len(ones), errors)

        words = [dict(enumerate(each)) for each in chances[:100]]
        alone = seconds(lambda _, a=engine, b=words: all(a.marginals(likelihood=w) for w in b), 1)
        arrays = seconds(lambda _, a=engine, b=chances[:100]: decode_singly(a, b), 1)
        note = f"from a dict to a dict, {duration(alone / len(words))}"
        singles.append((case, arrays / len(words), theirs / len(ones), note))
    batches.close()
    table = Ratios("a word alone, from an array to an array", "ldpc")
    for row in singles:
        table.add(*row)
    table.close()


def decode_singly(engine, words):
    for word in words:
        engine.marginals_batch(None, likelihood=word[None]).to_array()


def constraints():
    def gate(_):
        net = pgm.DGM()
        for name in range(1000):
            net.add(name, 2, [0.998, 0.002])
        net.add("Down", 2, pgm.AtLeast(5), parents=range(1000))
        start = time.perf_counter()
        chance = pgm.VariableElimination(net).marginal("Down")[1]
        return time.perf_counter() - start, chance

    taken, chance = min(map(gate, range(5)))
    exact = 1 - sum(math.comb(1000, k) * 0.002**k * 0.998 ** (1000 - k) for k in range(5))
    print(f"\n5 of 1,000, by a new engine: {duration(taken)}, off by {abs(chance - exact):.1g}")
    for n in (15, 20):
        times = []
        for seed in range(10):
            start = time.perf_counter()
            best = pgm.VariableElimination(assignment(n, seed)).argmax(
                time_limit=None if n < 20 else 3
            )
            times.append(math.inf if best.gap else time.perf_counter() - start)
        print(f"assignments of {n}, proven in: {', '.join(map(duration, sorted(times)))}")


def assignment(n, seed):
    """With pairs that may not be neighbours or must come in order, and a quota."""
    random, workers = np.random.default_rng(seed), [pgm.Variable(i, n) for i in range(n)]
    graph = pgm.FactorGraph(pgm.Factor.from_log(each, random.normal(size=n)) for each in workers)
    graph.add(pgm.AllDifferent(workers))
    for number in range(6):
        pair = [workers[i] for i in random.choice(n, 2, replace=False)]
        rule = (lambda a, b: abs(a - b) > 1) if number < 4 else (lambda a, b: a < b)
        graph.add(pgm.Factor.from_function(pair, rule))
    graph.add(pgm.Count(workers[: n // 2], at_most=2, state=set(range(n // 2))))
    return graph


def spins():
    start = time.perf_counter()
    cells = np.arange(400).reshape(20, 20)
    edges = np.concatenate([np.stack([each[:-1], each[1:]], -1) for each in (cells, cells.T)])
    edges, signs = edges.reshape(-1, 2), np.array([[1.0, -1.0], [-1.0, 1.0]])
    energies = -np.random.default_rng(0).normal(size=(len(edges), 1, 1)) * signs
    terms, glass = list(zip(edges.tolist(), energies, strict=True)), pgm.MRF()
    glass.add_factors(edges, -energies, in_logs=True)
    engine = pgm.VariableElimination(glass)
    for temperature in np.linspace(0.3, 3, 50):
        glass.set_tables(edges, -energies / temperature, in_logs=True)
        energy, entropy = engine.expectation(terms), engine.entropy()
        correlations = [(each.values * signs).sum() for each in engine.factor_marginals()]
        assert math.isclose(engine.log_partition(), entropy - energy / temperature)
    print(f"\n{len(correlations)} correlations, 50 times: {duration(time.perf_counter() - start)}")


def phylogeny():
    import torch

    table = Ratios("a phylogeny's gradient", "PyTorch")
    for n_taxa, n_sites in [(100, 5000), (20, 500), (1000, 5000)]:
        torch.manual_seed(0)
        random, roots, edges = np.random.default_rng(0), list(range(n_taxa)), []
        while len(roots) > 1:
            parent = n_taxa + len(edges) // 2
            edges += [(parent, roots.pop(random.integers(len(roots)))) for _ in range(2)]
            roots.append(parent)
        scores = (torch.randn(len(edges), 4, 4) + 3 * torch.eye(4)).double().requires_grad_()
        states = {roots[0]: torch.randint(4, (n_sites,))}
        for (parent, child), own in zip(
            edges[::-1], scores.detach().softmax(-1).flip(0), strict=True
        ):
            states[child] = torch.multinomial(own[states[parent]], 1)[:, 0]
        seen = {i: states[i].where(torch.rand(n_sites) > 0.05, -1) for i in range(n_taxa)}
        leaves = {
            i: torch.cat([torch.eye(4), torch.ones(1, 4)]).double()[seen[i]].T.contiguous()
            for i in seen
        }

        def ours(_, scores=scores, edges=edges, seen=seen):
            factors = zip(map(list, edges), scores.log_softmax(-1), strict=True)
            return torch.autograd.grad(pgm.nn.log_partition(factors, seen).sum(), scores)[0]

        def pruning(_, scores=scores, edges=edges, leaves=leaves, is_scaled=True):
            below, total = dict(leaves), 0.0
            for (parent, child), own in zip(edges, scores.softmax(-1), strict=True):
                message = own @ below.pop(child)
                if is_scaled:
                    top = message.detach().amax(0)
                    message, total = message / top, total + top.log().sum()
                below[parent] = below[parent] * message if parent in below else message
            return torch.autograd.grad(total + below[parent].sum(0).log().sum(), scores)[0]

        assert torch.allclose(ours(0), pruning(0))
        unscaled = seconds(lambda _, run=pruning: run(0, is_scaled=False))
        note = f"without the scaling that keeps larger trees from underflow, {duration(unscaled)}"
        table.add(f"{n_taxa} taxa, {n_sites:,} sites", seconds(ours), seconds(pruning), note)
    table.close()


if __name__ == "__main__":
    import warnings

    warnings.simplefilter("ignore")  # some words are not decoded
    pgm.warm()
    for name in sys.argv[1:] or ["decoding", "constraints", "spins", "phylogeny"]:
        globals()[name]()
