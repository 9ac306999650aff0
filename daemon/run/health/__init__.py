"""Anomaly detection on a run's costs: a stuck reading, a collapse or a drift."""

from shotloop.daemon.run.health.finding import Finding
from shotloop.daemon.run.health.monitor import HealthMonitor
from shotloop.daemon.run.health.offline import review

__all__ = ["Finding", "HealthMonitor", "review"]
