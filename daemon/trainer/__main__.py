"""Follows one run's journal at a time, and keeps proposals waiting at the daemon."""

from pathlib import Path

from shotloop.daemon.core import platform
from shotloop.daemon.core.link import Link
from shotloop.daemon.trainer.learner import Learner


def main() -> None:
    link = Link()
    platform.lower_priority(10)
    learner: Learner | None = None
    while True:
        order = link.receive()
        while order is not None:
            if order["kind"] in ("follow", "rest") and learner:
                learner.close()
                learner = None
            if order["kind"] == "follow" and Path(order["journal"]).exists():
                learner = Learner(link, Path(order["journal"]), order["wait_for_model"])
            elif order["kind"] == "drop" and learner:
                learner.drop(order["proposal"])
            order = link.receive(0)
        if learner:
            learner.work()


if __name__ == "__main__":
    main()
