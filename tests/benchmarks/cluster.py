"""What tasks and whole jobs cost on a local Dask cluster of two workers, and without it."""

from distributed import Client, LocalCluster

import pgm
from pgm.runtime.workers import Shared, map_on
from tests.benchmarks.timing import Ratios, duration, seconds
from tests.data import DATA, corpus, words


def main(executor):
    shared = Shared(bytes(10_000_000))
    for n in (2, 256):
        each = seconds(lambda _, n=n: map_on(executor, len, [(shared,)] * n), budget=3) / n
        print(f"{n} empty tasks that share 10 MB: {duration(each)} a task")
    model = pgm.load(DATA / "uai/linkage_15.uai.gz")
    seen = pgm.load_evidence(DATA / "uai/linkage_15.uai.evid")
    alarm = pgm.load(DATA / "bnlearn/alarm.bif.gz")
    rows = pgm.VariableElimination(alarm).sample(1_000_000, list(alarm.variables)[:10], seed=0)
    x, y = corpus("conll2000/train.txt.gz")

    def sliced(where):
        engine = pgm.VariableElimination(model, max_memory="200MB", executor=where)
        return lambda _: engine.log_partition(seen)

    def batch(where):
        engine = pgm.VariableElimination(alarm, executor=where)
        return lambda _: engine.log_partition_batch(rows)

    def training(where):
        return lambda _: pgm.CRF(delta=0.1, executor=where).fit(words(x), y)

    table = Ratios("on the cluster, and on two threads", "threads")
    for job in (sliced, batch, training):
        table.add(
            job.__name__, *(seconds(job(where), warm_up=1, fewest=1) for where in (executor, None))
        )


if __name__ == "__main__":
    pgm.warm()
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(pgm.warm)
        main(client.get_executor())
