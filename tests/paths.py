"""Ways to force the engine down paths that only large models take by themselves."""

import math

import numpy as np

from pgm.engine import jit, plan, planner, search
from pgm.engine.annealing import Schedule, anneal
from pgm.engine.contraction import DIRECT, GATHERED, TILED
from pgm.engine.contraction.direct import direct_cycles
from pgm.engine.loops import dropped_by, kept_by
from pgm.engine.steps import costs_of
from pgm.inference import solver


def with_method(method):
    def methods(self):
        loops, steps = self._layout[1], range(self.n_steps)
        can = [
            method != DIRECT or direct_cycles(kept_by(loops, step), dropped_by(loops, step)) < math.inf
            for step in steps
        ]
        return np.where(can, method, GATHERED), np.full(self.n_steps, 1.0)

    return lambda patch: patch.setattr(plan.Plan, "_methods", property(methods))


def threaded(patch):
    patch.setattr(plan, "_WORTH_THREADS", 0)
    patch.setattr(plan, "_CYCLES_PER_CALL", 60)


def sliced_and_recomputed(patch):
    def make_plan(task, strategy, budget):
        made = planner.make_plan(task, strategy, budget)
        eligible = np.flatnonzero(
            (task.roles == (planner.MAXIMISED if made.maximises else planner.SUMMED)) & (task.structure.sizes > 1)
        )
        for variable in eligible[::2][: 2 if task.row is None else 0]:
            made = plan.Plan(*planner._sliced(made, variable), made.whole)
        return plan.Plan(made.task, made.inputs, made.forward, made.whole, planner._between_checkpoints(made, 12))

    patch.setattr(solver, "make_plan", make_plan)


def annealed(patch):
    def shaken(task, best, budget):
        steps = anneal(
            best.steps,
            best.costs.entries,
            best.costs.work,
            task.structure.sizes,
            task.roles,
            Schedule(9, 5.0, 5.0, 1e9, 1),
        )
        return search.Forward(steps, costs_of(steps, task.structure.sizes), best.order)

    patch.setattr(search, "_TRIAL_COST_PER_AXIS", 1)
    patch.setattr(search, "_annealed", shaken)


def simplified(patch):
    patch.setattr(solver, "_WORTH_SIMPLIFYING", 0)


def on_tensors(share):
    """A share of the steps runs on PyTorch, in small pieces."""

    def force(patch):
        import torch

        from pgm.engine import on_device
        from pgm.inference import variable_elimination

        def pauses(self):
            return [(step, 1, 1.0) for step in range(self.n_steps) if step * 0.618 % 1 < share]

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        patch.setattr(variable_elimination, "checked_device", lambda _: device)
        patch.setattr(plan.Plan, "pauses", property(pauses))
        for name, value in {"_MOST_AXES": 2, "_TERMS_AT_ONCE": 8, "_WORTH_A_MATRIX_PRODUCT": 1 + (share < 1)}.items():
            patch.setattr(on_device, name, value)

    return force


def uncompiled(patch):
    patch.setattr(jit, "_interpreter_seconds_left", 1e9)


def together(*ways):
    return lambda patch: [way(patch) for way in ways]


PATHS = {
    "as_is": together(),
    "uncompiled": uncompiled,
    "direct, threaded": together(with_method(DIRECT), threaded),
    "tiled, annealed": together(with_method(TILED), annealed),
    "sliced, recomputed": sliced_and_recomputed,
    "simplified": simplified,
    "partly on tensors": on_tensors(0.7),
}
