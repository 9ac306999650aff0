"""Takes one job at a time from the daemon, and says how it ended."""

import traceback
from pathlib import Path

from shotloop.daemon.apparatus.apparatus import Apparatus
from shotloop.daemon.apparatus.instruments import InstrumentFault, Tripped
from shotloop.daemon.apparatus.job_context import Control, Interrupted
from shotloop.daemon.apparatus.user_code import describe
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.errors import NotReady
from shotloop.daemon.core.link import Link, Message
from shotloop.daemon.objective.outcome import ShotFault, storable


def perform(apparatus: Apparatus, job: Message) -> None:
    control = apparatus.control
    control.job, control.stage, apparatus.readings = job["job"], job["kind"], {}
    instrument = ""
    try:
        control.send("done", result=getattr(apparatus, job["kind"])(**job["arguments"]))
        return
    except Interrupted:
        # The signal may have come in the middle of a conversation with an instrument.
        apparatus.rig.close()
        kind, message = "interrupted", "the shot was interrupted"
    except Tripped as error:
        kind, message = error.action, str(error)
    except NotReady as error:
        kind, message = "not_ready", str(error)
    except InstrumentFault as error:
        kind, message, instrument = "fault", str(error), error.instrument
    except (ShotFault, ValueError) as error:
        kind, message = "fault", str(error)
    except Exception as error:
        traceback.print_exc()
        kind, message = "fault", describe(error)
    readings = storable(apparatus.readings)[0]
    control.send(
        kind, stage=control.stage, message=message, instrument=instrument, readings=readings
    )


def main() -> None:
    link = Link()
    greeting = link.receive()
    assert greeting is not None
    experiment = parse_experiment(greeting["text"], Path(greeting["folder"]), hardware_only=True)
    if experiment.instruments:
        # Loaded now, so that a spare process can make things safe the moment it is needed.
        import shotloop.drivers.transport  # noqa: F401
    apparatus = Apparatus(experiment, Control(link, experiment))
    while job := link.receive():
        # An interrupt may cross with the end of its job.
        if job["kind"] != "interrupt":
            perform(apparatus, job)


if __name__ == "__main__":
    main()
