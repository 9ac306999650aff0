"""What `check` says of the logs that `warm_start` names."""

from collections.abc import Iterator

from shotloop.daemon.apparatus.preflight import Check
from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.run.earlier_runs import named_logs
from shotloop.daemon.run.plans import first_records
from shotloop.daemon.trainer.warm_start import check_warm_start


def warm_start_checks(file: Experiment) -> Iterator[Check]:
    """Each is tried as a run of that stage would try it. A pattern may match nothing yet."""
    stages = {f"stages[{i}]": stage.label for i, stage in enumerate(file.stages)}
    for table, stage in (stages or {"optimizer": ""}).items():
        for path in named_logs(file.at_stage(stage)):
            header, _ = first_records(file, Plan(stage=stage or None), 0.0, {})
            try:
                check_warm_start(path, header)
                yield Check(True, f"{table}.warm_start", f"{path.name} can be learned from")
            except InputError as error:
                yield Check(False, f"{table}.warm_start", str(error))
