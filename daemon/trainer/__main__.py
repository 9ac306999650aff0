"""Follows one run's journal at a time, and keeps proposals waiting at the daemon."""

import sys
import traceback
from pathlib import Path

from shotloop.daemon.core import ipc, platform
from shotloop.daemon.core.link import Link, Parent
from shotloop.daemon.trainer.trainer import Trainer


def serve(link: Link[ipc.ToTrainer]) -> None:
    trainer: Trainer | None = None
    while True:
        order: ipc.ToTrainer | None = link.receive()
        while order is not None:
            if isinstance(order, ipc.Train) and (journal := Path(order.journal)).exists():
                if not (trainer and trainer.roll_over(journal)):
                    _close(trainer)
                    trainer = Trainer(link.send, order)
            elif isinstance(order, ipc.Train | ipc.Stop):
                _close(trainer)
                trainer = None
            elif isinstance(order, ipc.Withdraw) and trainer:
                trainer.withdraw(order.proposal)
            elif isinstance(order, ipc.Wanted) and trainer:
                trainer.wanted = order
            order = link.poll(0)
        if trainer:
            trainer.work()


def _close(trainer: Trainer | None) -> None:
    if trainer:
        trainer.close()


def main() -> None:
    link: Link[ipc.ToTrainer] = Link(Parent(), ipc.ToTrainer)
    platform.lower_priority(10)
    try:
        serve(link)
    except Exception as error:
        link.send(ipc.Crashed(f"{type(error).__name__}: {error}"))
        traceback.print_exc()
        # The message needs a moment to leave.
        link.poll(0.1)
        sys.exit(1)


if __name__ == "__main__":
    main()
