"""The strategy that holds a moving optimum."""

import math
import tracemalloc
from collections import Counter, deque

import numpy as np
import pytest

from shotloop.optimizer import Choice, Optimizer, Parameter, Space, Waveform


def knobs(count, **keywords):
    return [Parameter(f"x{i}", 0, 1, **{"start": 0.5} | keywords) for i in range(count)]


def peak(centre=lambda shot: 0.5, width=0.1):
    def signal(values, shot):
        x = np.array([value for name, value in values.items() if name.startswith("x")])
        return float(np.exp(-np.sum(((x - centre(shot)) / width) ** 2)))

    return signal


def creep(shot):
    return 0.5 + 4e-4 * shot * np.array([1, -0.5])


def run(optimizer, signal, shots, noise=0.01, late=0, read=lambda signal, shot: -signal):
    """Returns the proposals, their true signals, and the costs that were told."""
    rng, waiting, fired = np.random.default_rng(1), deque(), []
    for shot in shots if isinstance(shots, range) else range(shots):
        proposal = optimizer.ask()
        true = signal(proposal.values, shot)
        cost = read(true * (1 + noise * rng.standard_normal()), shot)
        fired.append((proposal, true, cost))
        waiting.append((proposal, cost))
        if len(waiting) > late:
            optimizer.tell(*waiting.popleft())
    proposals, signals, costs = zip(*fired, strict=True)
    return proposals, np.array(signals), costs


@pytest.mark.parametrize("width", [1e-3, 0.03, 0.3])
def test_it_follows_a_creeping_peak_of_any_width(width):
    signal = peak(lambda shot: 0.5 + 3e-3 * width * shot * np.array([1, -0.5]), width)
    _, signals, _ = run(Optimizer(knobs(2), "hold"), signal, 300)
    assert signal({"x0": 0.5, "x1": 0.5}, 300) < 0.4
    assert signals.mean() > 0.98


@pytest.mark.parametrize(
    "read",
    [
        lambda signal, shot: -3e9 * signal,
        lambda signal, shot: 1e-7 * (2 - signal),
        lambda signal, shot: 1 - signal,
        lambda signal, shot: -500 - signal,
        lambda signal, shot: -signal * math.exp(-shot / 150),
        lambda signal, shot: None if shot % 7 == 3 else -signal * (shot % 23 != 9),
    ],
    ids=["large", "positive", "zero", "offset", "fading", "outliers and bad shots"],
)
def test_it_holds_whatever_the_cost_is_like(read):
    _, signals, _ = run(Optimizer(knobs(2), "hold"), peak(creep), 300, read=read)
    assert signals[100:].mean() > 0.96


def test_it_rests_when_nothing_moves():
    proposals, signals, _ = run(Optimizer(knobs(2), "hold"), peak(), 500)
    assert Counter(proposal.source for proposal in proposals[300:])["rest"] > 80
    assert signals[300:].mean() > 0.998


@pytest.mark.parametrize("knock", [0.06, 0.22])
def test_it_finds_the_peak_again_after_a_knock(knock):
    signal = peak(lambda shot: 0.5 + knock * (shot >= 100) * np.array([1, -1]))
    _, signals, _ = run(Optimizer(knobs(2), "hold"), signal, 300)
    assert signals[100] < 0.6
    assert signals[220:].mean() > 0.98


def test_it_is_back_at_once_when_a_blocked_beam_is():
    optimizer, rng = Optimizer(knobs(2), "hold"), np.random.default_rng(0)

    def read(signal, shot):
        return -signal * (not 100 <= shot < 200) + 0.003 * rng.standard_normal()

    run(optimizer, peak(), 190, read=read)
    assert optimizer.best().uncertainty == math.inf
    _, signals, _ = run(optimizer, peak(), range(190, 280), read=read)
    assert signals[40:].mean() > 0.97


def test_it_learns_how_the_optimum_follows_the_context():
    optimizer, signals = Optimizer(knobs(2), "hold", context=["room"]), []
    rng = np.random.default_rng(0)
    for shot in range(250):
        room = 21 + math.sin(shot / 3)
        proposal = optimizer.ask(context={"room": None if shot == 60 else room})
        signals.append(peak(lambda _, room=room: 0.5 + 0.03 * (room - 21))(proposal.values, shot))
        optimizer.tell(proposal, -signals[-1] * (1 + 0.01 * rng.standard_normal()))
    assert np.mean(signals[120:]) > 0.99  # hands off, it is 0.92


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Optimizer(knobs(1), "de", context=["room"]), "strategy de cannot use context"),
        (lambda: Optimizer(knobs(1), "hold", context="room"), "must be a list"),
        (lambda: Optimizer(knobs(1), "hold", context=["a", "a"]), "different names"),
        (lambda: Optimizer(knobs(1)).ask(context={"room": 1}), "there is no context 'room'"),
        (lambda: Optimizer(knobs(1), "hold", context=["room"]).ask(), "room is missing"),
        (lambda: Optimizer(knobs(1), "hold", context=["a"]).ask({"a": "x"}), "must be a number"),
        (lambda: Optimizer(knobs(1), "hold", context=["a"]).ask({"a": math.inf}), "must be a num"),
        (lambda: Optimizer(knobs(101), "hold"), "at most 100"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_it_holds_the_best_allowed_setting():
    space = Space(knobs(3), ["x0 + x1 <= 1.04"])
    space = space.narrowed(bounds={"x2": (0.48, 1)})
    optimizer = Optimizer(space, "hold")
    proposals, _, _ = run(optimizer, peak(lambda shot: np.array([0.58, 0.52, 0.44])), 300)
    assert not any(space.violations(proposal.values) for proposal in proposals)
    assert list(optimizer.best().values.values()) == pytest.approx([0.55, 0.49, 0.48], abs=0.012)


@pytest.mark.parametrize("late", [0, 4])
def test_it_obeys_every_kind_of_parameter(late):
    space = Space(
        [
            *knobs(2, max_step=0.004),
            Parameter("count", 0, 40, start=20, integer=True),
            Parameter("gain", 0.01, 100, start=1, log=True),
            Parameter("idle", 0, 1, start=0.3),
            Choice("mode", ["a", "b"], start="b"),
        ]
    )

    def signal(values, shot):
        others = ((values["count"] - 20 - shot / 100) / 6) ** 2 + math.log(values["gain"]) ** 2
        return peak(creep)(values, shot) * math.exp(-others)

    optimizer = Optimizer(space, "hold")
    optimizer.freeze("idle", 0.3)
    proposals, signals, _ = run(optimizer, signal, 400, late=late)
    settings = [proposal.values for proposal in proposals]
    assert not any(map(space.violations, settings[1:], settings))
    assert {(values["idle"], values["mode"]) for values in settings} == {(0.3, "b")}
    assert signals[250:].mean() > 0.93


def test_freezing_moves_a_knob_or_a_choice_and_the_rest_is_still_held():
    optimizer = Optimizer([*knobs(2), Choice("mode", ["a", "b"], start="a")], "hold")

    def signal(values, shot):
        return peak(lambda _: 0.5 + 0.04 * (values["mode"] == "b"))(values, shot)

    run(optimizer, signal, 80)
    optimizer.freeze("mode", "b")
    proposals, signals, _ = run(optimizer, signal, 150)
    assert {proposal.values["mode"] for proposal in proposals} == {"b"}
    assert signals[100:].mean() > 0.98
    optimizer.freeze("x0", 0.6)
    proposals, _, _ = run(optimizer, signal, 100)
    assert {proposal.values["x0"] for proposal in proposals} == {0.6}
    assert optimizer.best().values["x1"] == pytest.approx(0.54, abs=0.015)
    optimizer.release("x0")
    assert run(optimizer, signal, 100)[1][60:].mean() > 0.98


def test_one_rebuilt_from_the_shots_believes_the_same():
    first, second = Optimizer(knobs(2), "hold"), Optimizer(knobs(2), "hold")
    proposals, _, costs = run(first, peak(creep), 200)
    for proposal, cost in zip(proposals, costs, strict=True):
        second.observe(proposal.values, cost)
    assert second.best() == first.best()
    assert run(second, peak(creep), range(200, 260))[1].mean() > 0.99


def test_one_rebuilt_from_a_long_log_goes_on_where_it_ended(monkeypatch):
    monkeypatch.setattr("shotloop.optimizer.strategies.hold.backlog._FIRST", 60)
    monkeypatch.setattr("shotloop.optimizer.strategies.hold.backlog._LATEST", 100)
    proposals, _, costs = run(Optimizer(knobs(2), "hold"), peak(creep), 700)
    optimizer = Optimizer(knobs(2), "hold")
    for proposal, cost in zip(proposals, costs, strict=True):
        optimizer.observe(proposal.values, cost)
    assert run(optimizer, peak(creep), range(700, 760))[1].mean() > 0.98


@pytest.mark.parametrize("start", [0.5, None, 0.45])
def test_a_tuning_run_teaches_it_the_shape(start):
    """The start is the run's best setting, or not given, or the one that the run began from."""
    rng, signal = np.random.default_rng(0), peak(width=np.array([0.2, 0.1, 0.1, 0.05]))
    space = [Parameter(f"x{i}", 0, 1.4, start=start) for i in range(4)]
    optimizer = Optimizer(space, "hold")
    for shot in range(80):
        x = 0.5 + 0.07 * 0.975**shot * rng.standard_normal(4) if shot else np.full(4, 0.45)
        values = {f"x{i}": value for i, value in enumerate(x)}
        optimizer.observe(values, -signal(values, 0) * (1 + 0.01 * rng.standard_normal()))
    proposals, signals, _ = run(optimizer, signal, 60)
    assert "probe" not in {proposal.source for proposal in proposals}
    assert signals.mean() > 0.96


@pytest.mark.parametrize("start", [0.5, None, 0.45])
@pytest.mark.parametrize("height", [0.6, 1.5])
def test_it_holds_in_a_new_run_after_a_tuning_and_its_confirmation(start, height):
    rng, widths = np.random.default_rng(0), np.array([0.2, 0.1, 0.1, 0.05])
    tuned, today = peak(width=widths), peak(lambda shot: 0.5 + 0.1 * widths, widths)
    optimizer = Optimizer([Parameter(f"x{i}", 0, 1.4, start=start) for i in range(4)], "hold")
    for shot in range(90):
        x = 0.5 + 0.07 * 0.975**shot * rng.standard_normal(4) * (shot < 80)
        values = {f"x{i}": value if shot else 0.45 for i, value in enumerate(x)}
        optimizer.observe(values, -tuned(values, 0) * rng.normal(1, 0.01))
    optimizer.new_run()
    assert optimizer.best() is None
    proposals, signals, _ = run(optimizer, today, 100, read=lambda signal, shot: -height * signal)
    assert proposals[0].source == "start"
    assert Counter(proposal.source for proposal in proposals)["probe"] <= 3  # 13 without them
    assert signals[1:].mean() > 0.95
    assert optimizer.best().cost == pytest.approx(-height, rel=0.03)


@pytest.mark.parametrize(("start", "moved"), [(0.5, 0.53), (0.8, 0.8)])
def test_it_holds_in_a_new_run_after_a_hold_though_the_peak_has_moved(start, moved):
    proposals, _, costs = run(Optimizer(knobs(2), "hold"), peak(), 100)
    optimizer = Optimizer(knobs(2, start=start), "hold")
    for proposal, cost in zip(proposals, costs, strict=True):
        optimizer.observe(proposal.values, cost)
    optimizer.new_run()
    proposals, signals, _ = run(optimizer, peak(lambda shot: moved), 80, read=lambda s, _: -0.7 * s)
    assert "survey" not in {proposal.source for proposal in proposals}
    assert signals[30:].mean() > 0.96


def observe_tuning(optimizer, rng, centre, height, moving=1.0):
    for _ in range(30):
        x = centre + 0.04 * rng.standard_normal(2) * moving
        values = {f"x{i}": value for i, value in enumerate(x)}
        optimizer.observe(values, -height * peak(lambda shot: centre)(values, 0))
    optimizer.new_run()


def test_days_are_not_pooled_and_one_without_steps_is_passed_over():
    fired = []
    for days in ([(0.5, 1, 1)], [(0.45, 1.5, 1), (0.54, 0.7, 1), (0.5, 1, 1), (0.53, 0.5, 0)]):
        optimizer = Optimizer(knobs(2), "hold")
        for day in days:
            observe_tuning(optimizer, np.random.default_rng(0), *day)
        fired.append([proposal.values for proposal in run(optimizer, peak(), 40)[0]])
    assert fired[0] == fired[1]


def test_stages_that_each_moved_some_knobs_give_the_shape_together():
    optimizer, rng = Optimizer(knobs(2), "hold"), np.random.default_rng(0)
    for moving in np.eye(2):
        observe_tuning(optimizer, rng, 0.5, 1, moving)
    assert "probe" not in {proposal.source for proposal in run(optimizer, peak(), 40)[0]}


@pytest.mark.parametrize("count", [2, 4])
def test_a_young_hold_promises_no_more_than_the_peak_and_keeps_near_a_good_start(count):
    for seed in range(12):
        rng, optimizer = np.random.default_rng(seed), Optimizer(knobs(count), "hold", seed)
        centre = 0.5 + 0.02 * rng.standard_normal(count)
        signal = peak(lambda shot, centre=centre: centre, rng.uniform(0.1, 0.3, count))
        for shot in range(26):
            proposal = optimizer.ask()
            optimizer.tell(proposal, -signal(proposal.values, shot) + rng.normal(0, 0.02))
            best = optimizer.best()
            assert best.cost > -1.06
            assert signal(best.values, shot) > signal(optimizer.space.start, shot) - 0.05


def test_the_uncertainty_is_infinite_at_first_and_then_honest():
    optimizer, signal, errors = Optimizer(knobs(2), "hold"), peak(creep), []
    run(optimizer, signal, 3, noise=0.03)
    assert optimizer.best().uncertainty == math.inf
    rng = np.random.default_rng(2)
    for shot in range(3, 400):
        proposal = optimizer.ask()
        optimizer.tell(proposal, -signal(proposal.values, shot) * rng.normal(1, 0.03))
        if shot > 50 and (best := optimizer.best()).uncertainty < math.inf:
            errors.append((best.cost + signal(best.values, shot)) / best.uncertainty)
    assert len(errors) > 300
    assert optimizer.noise() == pytest.approx(0.03, rel=0.3)
    assert 0.3 < np.sqrt(np.mean(np.square(errors))) < 2


def test_a_pause_in_the_clock_counts_as_time_to_drift():
    doubts = []
    for pause in (0, 200):
        optimizer, rng = Optimizer(knobs(2), "hold"), np.random.default_rng(0)
        for shot in range(151):
            proposal = optimizer.ask()
            cost = (
                None if shot == 150 else -peak(creep)(proposal.values, shot) * rng.normal(1, 0.01)
            )
            optimizer.tell(proposal, cost, time=shot + pause * (shot == 150))
        doubts.append(optimizer.best().uncertainty)
    assert doubts[1] > 3 * doubts[0]


def test_shots_that_are_only_observed_do_not_pile_up():
    optimizer, sizes = Optimizer(knobs(1), "hold"), []
    run(optimizer, peak(), 40)
    tracemalloc.start()
    for _ in range(2):
        for _ in range(2500):
            optimizer.observe({"x0": 0.5}, -1.0)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.05 * sizes[0]


SPACES = [
    Space([Choice("mode", ["a", "b"])]),
    Space([Parameter("n", 0, 3, integer=True), Parameter("m", 0, 1, integer=True)]),
    Space([Parameter("a", 0, 1, start=0), Parameter("b", 0, 1, start=1)], ["a + b <= 1"]),
    Space([Waveform("ramp", 0, 1, knots=4), Parameter("g", 1e-3, 1e3, log=True, max_step=0.1)]),
]
COSTS = {
    "constant": lambda x, rng: -1.0,
    "zero": lambda x, rng: 0.0,
    "noise": lambda x, rng: rng.standard_normal(),
    "slope": lambda x, rng: float(x.sum()),
    "hill": lambda x, rng: -1 - float(x @ x),
    "wild": lambda x, rng: rng.choice([-1, -1, -1, 1, np.nan]) * 10.0 ** rng.integers(-200, 200),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("space", SPACES, ids=range(len(SPACES)))
@pytest.mark.parametrize("kind", COSTS)
def test_no_cost_makes_it_fail_or_break_a_rule(space, kind):
    optimizer, rng, previous = Optimizer(space, "hold"), np.random.default_rng(0), None
    for _ in range(90):
        proposal = optimizer.ask()
        assert not space.violations(proposal.values, previous)
        previous = proposal.values
        optimizer.tell(proposal, COSTS[kind](space.encode(previous), rng))
    best = optimizer.best()
    assert not space.violations(best.values)
    assert math.isfinite(best.cost)
    assert best.uncertainty >= 0


def test_a_knob_that_does_nothing_stays_near_its_start():
    optimizer = Optimizer([*knobs(2), Parameter("idle", 0, 1, 0.5)], "hold")
    proposals = run(optimizer, peak(creep), 600)[0]
    assert np.mean([abs(proposal.values["idle"] - 0.5) for proposal in proposals[300:]]) < 0.07
