"""All posteriors of a noisy-OR whose effect is seen.

python -m tests.benchmarks.gates
"""

import pgm
from tests.benchmarks.timing import duration, seconds


def built(n):
    net = pgm.DGM()
    for cause in range(n):
        net.add(cause, 2, [0.99, 0.01])
    net.add("effect", 2, pgm.NoisyOr(0.5, leak=0.01), parents=range(n))
    return pgm.VariableElimination(net)


if __name__ == "__main__":
    pgm.warm()
    print("| causes | building, planning and answering | answering again |\n|---|---|---|")
    for n in (500, 5000):
        ve = built(n)
        first = seconds(lambda _, n=n: built(n).marginals(given={"effect": 1}))
        again = seconds(lambda turn, ve=ve: ve.marginals(given={"effect": turn % 2}))
        print(f"| {n:,} | {duration(first)} | {duration(again)} |")
