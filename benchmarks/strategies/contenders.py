"""shotloop's strategies and three other tuners, each driven against one simulator."""

import contextlib
import math
import tempfile
from functools import partial

import numpy as np

from shotloop.optimizer import Optimizer, Parameter, Space, Waveform
from shotloop.simulators import load_simulator


class Run:
    """Fires shots from the unit cube, and after each notes the true cost of the setting to keep.

    That is the lowest measurement, unless the tuner names another with `keep`.
    """

    def __init__(self, simulator, seed, shots, **options):
        self.seed, self.shots, self.curve = seed, shots, []
        self._simulator = load_simulator(simulator, seed, options)
        self.space = Space(
            Waveform(knob.name, knob.min, knob.max, knob.knots, knob.start)
            if knob.knots
            else Parameter(knob.name, knob.min, knob.max, knob.start)
            for knob in self._simulator.parameters
        )
        self.start = self._kept = self.space.encode(self.space.start)
        self._costs, self._chooses = [], False

    @property
    def finished(self):
        return len(self.curve) >= self.shots

    def fire(self, x):
        """The measured cost, or None for a bad shot."""
        cost = self._simulator.cost(self._simulator(self.space.decode(x)))
        if cost is not None:
            if not self._chooses and cost < min(self._costs, default=math.inf):
                self._kept = np.array(x)
            self._costs.append(cost)
        self.curve.append(self._true_cost())
        return cost

    def fire_for_number(self, x):
        """For tuners that know no bad shots: one counts as the worst cost so far."""
        cost = self.fire(x)
        return max(self._costs, default=0.0) if cost is None else cost

    def keep(self, x):
        self._kept, self._chooses = np.array(x), True
        self.curve[-1] = self._true_cost()

    def _true_cost(self):
        cost = self._simulator.true_cost(self.space.decode(self._kept), len(self.curve))
        return max(self._costs, default=0.0) if cost is None else cost


def shotloop(run, strategy, ahead=0, **options):
    optimizer = Optimizer(run.space, strategy, run.seed, options=options)
    queue = [optimizer.ask() for _ in range(ahead)]
    while not run.finished:
        queue.append(optimizer.ask())
        proposal = queue.pop(0)
        optimizer.tell(proposal, run.fire(run.space.encode(proposal.values)))
        if best := optimizer.best():
            run.keep(run.space.encode(best.values))


def mloop(run):
    """M-LOOP's neural nets, never hurried, in the same trust region as `sann`."""
    from mloop.controllers import create_controller
    from mloop.interfaces import Interface

    class Apparatus(Interface):
        def get_next_cost_dict(self, request):
            cost = run.fire(request["params"])
            return {"bad": True} if cost is None else {"cost": cost}

    settings = {
        "num_params": run.space.dim,
        "min_boundary": np.zeros(run.space.dim),
        "max_boundary": np.ones(run.space.dim),
        "first_params": run.start,
        "max_num_runs": run.shots,
        "trust_region": 0.2,
        "no_delay": False,
        "predict_global_minima_at_end": False,
    }
    with tempfile.TemporaryDirectory() as archives, contextlib.chdir(archives):
        apparatus = Apparatus(interface_wait=0.01, console_log_level=40)
        create_controller(apparatus, "neural_net", **settings).optimize()


def optuna_study(dim, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    axes = {f"x{i}": optuna.distributions.FloatDistribution(0, 1) for i in range(dim)}
    return optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed)), axes


def optuna(run):
    study, axes = optuna_study(run.space.dim, run.seed)
    study.enqueue_trial(dict(zip(axes, run.start.tolist(), strict=True)))
    while not run.finished:
        trial = study.ask(axes)
        study.tell(trial, run.fire_for_number([trial.params[name] for name in axes]))


def cma_es(run):
    from cma import CMAEvolutionStrategy

    settings = {"bounds": [0, 1], "seed": run.seed + 1, "verbose": -9}
    search = CMAEvolutionStrategy(run.start, 0.1, settings)
    while not run.finished:
        points = search.ask()
        search.tell(points, list(map(run.fire_for_number, points)))
        run.keep(search.result.xfavorite)


PEERS = {"m-loop": mloop, "optuna": optuna, "cma-es": cma_es}
CONTENDERS = {
    **{name: partial(shotloop, strategy=name) for name in ("auto", "sann", "gp", "de", "random")},
    "auto-ahead": partial(shotloop, strategy="auto", ahead=1),
    "auto-gp": partial(shotloop, strategy="auto", model="gp"),
    "auto-ensemble": partial(shotloop, strategy="auto", model="ensemble"),
    **PEERS,
}
