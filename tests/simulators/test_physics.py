"""Each model against cases that can be worked out by hand."""

import math

import numpy as np
import pytest

from shotloop.simulators import load_simulator
from shotloop.simulators.physics import beamline, evaporation, fibre, mot, qubit
from shotloop.simulators.physics import rubidium as rb


@pytest.mark.parametrize("miss", [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 2), (0.7, -0.4, 1.3)])
def test_the_fibre_s_overlap_is_the_overlap_integral(miss):
    offset, angle, defocus = miss
    x = np.linspace(-8, 8, 4001)  # in waists
    beam = np.exp(-((x - offset) ** 2) + 1j * (2 * angle * x + defocus * x**2))
    mode = np.exp(-(x**2))
    integral = abs(beam @ mode) ** 2 / (mode @ mode) ** 2
    assert fibre.overlap(*miss) == pytest.approx(integral)


def test_the_fibre_s_mirrors_must_be_walked_together():
    simulator = load_simulator("fibre")
    best = simulator.optimum()
    one = best | {"mirror1_x": best["mirror1_x"] + 4}
    both = one | {"mirror2_x": best["mirror2_x"] - 4}
    assert simulator.true_cost(best) == pytest.approx(-fibre.POWER * fibre.TRANSMISSION)
    assert simulator.true_cost(best) < simulator.true_cost(both) < simulator.true_cost(one)


def test_in_the_dark_a_cloud_expands_ballistically():
    cloud = mot.evolve(mot.Cloud(1e8, 5e-4, 1e-4), [mot.light(3, 0, 0.1)] * 200)
    speed = math.sqrt(rb.BOLTZMANN * 1e-4 / rb.MASS)
    assert cloud.size == pytest.approx(math.hypot(5e-4, speed * 200 * mot.STEP), rel=0.02)
    assert cloud.atoms == 1e8


def settled(atoms, light):
    return mot.evolve(mot.Cloud(atoms, 5e-4, 1e-4), [light._replace(excited=0)] * 2000)


def test_a_small_cloud_obeys_equipartition():
    light = mot.light(3, 1, 0.1)
    cloud = settled(100, light)
    assert cloud.temperature == pytest.approx(light.temperature)
    assert rb.MASS * light.spring * cloud.size**2 / (rb.BOLTZMANN * cloud.temperature) == (
        pytest.approx(1, rel=1e-3)
    )


def test_a_large_cloud_grows_at_constant_density():
    light = mot.light(3, 1, 0.1)
    assert settled(8e10, light).size / settled(1e10, light).size == pytest.approx(2, rel=0.01)


def test_the_probe_measures_the_optical_depth():
    simulator = load_simulator("mot")
    costs = [simulator.cost(simulator.readings(simulator.start, index)) for index in range(20)]
    assert np.mean(costs) == pytest.approx(simulator.true_cost(simulator.start), rel=0.02)


def log_phase_space_density(gas):
    return math.log(gas.atoms * (gas.frequency / gas.temperature) ** 3)


def test_opening_a_deep_trap_cools_but_keeps_the_phase_space_density():
    before = evaporation.Gas(1e6, 1e-5, 4000)
    traps = [evaporation.Trap(1.0, frequency) for frequency in np.linspace(4000, 1000, 50)]
    after = evaporation.evolve(before, traps, 0.01, losses=False)
    assert after.temperature == pytest.approx(before.temperature / 4)
    assert log_phase_space_density(after) == pytest.approx(log_phase_space_density(before))


@pytest.mark.parametrize("eta", [7, 10])
def test_evaporation_gains_eta_minus_three_in_density_for_each_loss(eta):
    before = evaporation.Gas(1e6, 1e-5, 2000)
    after = evaporation.evolve(before, [evaporation.Trap(eta * 1e-5, 2000)], 1e-4, losses=False)
    gain = log_phase_space_density(after) - log_phase_space_density(before)
    assert gain / math.log(before.atoms / after.atoms) == pytest.approx(eta - 3, rel=0.01)


def test_a_thin_gas_decays_with_the_vacuum_s_lifetime():
    held = [evaporation.Trap(1.0, 100)]
    after = evaporation.evolve(evaporation.Gas(1e4, 1e-5, 100), held, evaporation.LIFETIME)
    assert after.atoms == pytest.approx(1e4 / math.e)


def test_gravity_empties_a_weak_trap_and_the_shot_is_bad():
    assert evaporation.trap(1e-3, 1e-3).depth == 0
    simulator = load_simulator("evaporation")
    readings = simulator({"main": [5, 0, 0, 0, 0, 0], "cross": [5, 0, 0, 0, 0, 0]})
    assert readings["atoms"] == 0
    assert simulator.cost(readings) is None


@pytest.mark.parametrize(("rabi", "detuning"), [(0.5e6, 0), (1e6, 0), (0.4e6j, 0.3e6)])
def test_two_levels_follow_rabi_s_formula(rabi, detuning):
    rate = math.hypot(abs(rabi), detuning)
    flipped = (abs(rabi) / rate * math.sin(math.pi * rate * qubit.DURATION)) ** 2
    found = qubit.populations([rabi] * 10, detuning, anharmonicity=-1e12)
    assert found == pytest.approx([1 - flipped, flipped, 0], abs=1e-5)


def test_a_hard_pulse_leaks_to_the_third_level():
    found = qubit.populations([2e6] * 10, 0)
    assert found.sum() == pytest.approx(1)
    assert found[2] > 0.05


def test_projection_noise_is_binomial():
    simulator = load_simulator("qubit", options={"drift": 0})
    chance = -simulator.true_cost(simulator.start)
    counts = [simulator(simulator.start)["excited"] for _ in range(300)]
    spread = math.sqrt(chance * (1 - chance) / qubit.REPETITIONS)
    assert np.std(counts) == pytest.approx(spread, rel=0.15)


@pytest.mark.parametrize("dimension", [1, 10, 100])
def test_the_bowl_falls_from_one_to_zero_as_a_square(dimension):
    simulator = load_simulator("quadratic", 3, {"dimension": dimension})
    halfway = {name: value / 2 for name, value in simulator.optimum().items()}
    costs = map(simulator.true_cost, (simulator.start, halfway, simulator.optimum()))
    assert list(costs) == pytest.approx([1, 0.25, 0])


def test_gold_has_two_seams_and_the_far_one_is_richer():
    simulator, positions = load_simulator("gold"), np.linspace(0, 6, 601)
    gold = np.array([-simulator.true_cost({"position": x}) for x in positions])
    peaks = positions[1:-1][(gold[1:-1] > gold[:-2]) & (gold[1:-1] > gold[2:])]
    assert peaks == pytest.approx([1.4, 5])
    assert positions[gold.argmax()] == pytest.approx(simulator.optimum()["position"])


def test_a_short_quadrupole_is_a_thin_lens_and_any_keeps_the_emittance():
    assert beamline.transfer_matrix(1e-6, 2e6) == pytest.approx(
        np.array([[1, 0], [-2, 1]]), abs=1e-5
    )
    assert beamline.transfer_matrix(0.7) == pytest.approx(np.array([[1, 0.7], [0, 1]]))
    simulator = load_simulator("beamline")
    for axis in "xy":
        beam = simulator.track(simulator.start | {"quad1": 12}, axis)["screen"]
        assert np.linalg.det(beam.covariance) == pytest.approx(beamline.EMITTANCE**2)


def test_a_steerer_moves_the_spot_by_its_lever_and_a_quadrupole_steers_too():
    simulator = load_simulator("beamline")
    start, steered, focused = (
        simulator.true_readings(simulator.start | change)
        for change in ({}, {"steerer2_x": 1}, {"quad3": 5})
    )
    assert steered["x"] - start["x"] == pytest.approx(1.5)
    assert (steered["y"], steered["size_x"]) == (start["y"], start["size_x"])
    assert focused["size_x"] < start["size_x"] and focused["size_y"] > start["size_y"]
    assert focused["x"] != pytest.approx(start["x"])


def test_an_edge_through_the_beam_s_middle_takes_half_and_a_wide_miss_takes_all():
    assert beamline.Beam(np.array([2.5, 0]), 0.01 * np.eye(2)).share_within(2.5) == pytest.approx(
        0.5
    )
    simulator = load_simulator("beamline")
    lost = simulator(simulator.start | {"steerer1_x": 2, "steerer2_x": 2, "quad1": -15})
    assert lost["loss"] > 0.97


def test_deeper_evaporation_trades_atoms_for_temperature():
    simulator = load_simulator("evaporation", options={"noise": 0})
    ramps = [np.linspace(5, last, 6).tolist() for last in (4, 3, 2)]
    shots = [simulator({"main": ramp, "cross": ramp}) for ramp in ramps]
    for name in ("atoms", "temperature"):
        assert shots[0][name] > shots[1][name] > shots[2][name] > 0


def test_the_fibre_s_monitor_divides_out_the_laser_s_noise():
    simulator = load_simulator("fibre", options={"drift": 0})
    shots = [simulator(simulator.optimum()) for _ in range(200)]
    power, monitor = (np.array([shot[name] for shot in shots]) for name in ("power", "monitor"))
    assert np.std(np.log(power / monitor)) < np.std(np.log(power)) / 4
