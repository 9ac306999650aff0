"""Drill for gold along a line with two seams, starting beside the poorer one."""

from plotting import arguments, panels, save
from race import race

from shotloop.optimizer import Parameter
from shotloop.simulators import load_simulator

GROUND = load_simulator("gold", options={"noise": 0, "drift": 0})
SPACE = [Parameter("position", 0, 6, start=0.5)]


def gold(position):
    return -GROUND.true_cost({"position": position})


def main():
    args = arguments(__doc__, runs=10)
    figure, (left, right) = panels(2)
    scoring = {"top": gold(**GROUND.optimum()), "checkpoints": [3, 6, 10]}
    race(gold, SPACE, 10, args.runs, left, **scoring)
    sweep = {f"ei, ε = {epsilon}": {"epsilon": epsilon} for epsilon in (0.01, 0.3, 3)}
    race(gold, SPACE, 10, args.runs, right, entries=sweep, **scoring)
    save(figure, args.images, "example-gold")


if __name__ == "__main__":
    main()
