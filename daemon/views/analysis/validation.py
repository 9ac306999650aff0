"""Predictions of shots by fits that never saw them, which is what every claim is tested on."""

from functools import cached_property

import numpy as np

from shotloop.daemon.views.analysis.model import Sample
from shotloop.daemon.views.analysis.significance import p_value, standard_error
from shotloop.daemon.views.common.shots import evenly
from shotloop.daemon.views.common.theme import Array

FOLDS = 5
MOST_SCORED = 400
NEIGHBOURS = 3
PARTNERS = 4  # of each shot in a permutation
ALIKE = 0.12  # the share of the shots that they are taken from
HOPELESS = 0.25  # a p-value
# With fewer settings than this, a fit cannot spare all the repeats of a fifth of them.
FEWEST_TO_GROUP = 20
FEWEST_TO_DETREND = 30
TIME_WEIGHT = 2  # against one knob, in how alike two shots are


class CrossValidation:
    """A fit for each fold of the settings that leaves the fold out.

    With `shuffled` the fits do not know the shots' order, so they put nothing down to drift.
    """

    def __init__(self, sample: Sample, *, shuffled: bool = False) -> None:
        random = np.random.default_rng(0)
        settings = setting_labels(sample.points)
        good = np.isfinite(sample.cost)
        grouped = len(np.unique(settings[good])) >= FEWEST_TO_GROUP
        units = settings if grouped else np.arange(len(settings))
        dealt = random.permutation(np.unique(units[good]))
        folds = np.full(units.max() + 1, -1)
        folds[dealt] = np.arange(len(dealt)) % FOLDS
        folds = folds[units]

        rows = evenly(np.flatnonzero(sample.usual), MOST_SCORED)
        self.numbers, self.points = sample.numbers[rows], sample.points[rows]
        self.measured, self._settings, self._folds = sample.cost[rows], settings[rows], folds[rows]
        self._context = sample.context[rows]
        self._times = np.zeros(len(rows), int)
        self.models = []
        for fold in range(FOLDS):
            kept, mine = np.flatnonzero(folds != fold), self._folds == fold
            self._times[mine] = np.searchsorted(kept, rows[mine]).clip(max=len(kept) - 1)
            if shuffled:
                self._times[mine] = len(kept) // 2
                random.shuffle(kept[1:])
            self.models.append(sample.fit(kept))
        self.predicted = self.predict(self.points)
        self.residuals = self.measured - self.predicted

    def __len__(self) -> int:
        return len(self.measured)

    def predict(self, points: Array, *, at_end: bool = False) -> Array:
        """The cost at a point for each scored shot, in its context, by a fit that never saw it."""
        costs = np.empty(len(points))
        for fold, model in enumerate(self.models):
            if (mine := self._folds == fold).any():
                times = None if at_end else self._times[mine]
                costs[mine] = model.mean(points[mine], times, self._context[mine])
        return costs

    @property
    def explained(self) -> float:
        """The share of the variance in the costs that the predictions foresaw."""
        return float(1 - np.mean(self.residuals**2) / (self.measured.var() or np.inf))

    def effect_p_value(self, columns: Array) -> float:
        """Tests whether these columns affect the cost, by a conditional permutation.

        Each shot takes their values from shots that are like it in time and in all other columns.
        If they do nothing, the shot is predicted no worse for that.
        """
        times = TIME_WEIGHT * (self.numbers[:, None] - self.numbers.mean()) / self.numbers.std()
        others = self._distances - _distances(self._standard[:, columns])
        same = self._settings[:, None] == self._settings
        ranked = np.argsort(np.where(same, np.inf, others + _distances(times)), axis=1)
        ranks = np.linspace(0, max(PARTNERS - 1, ALIKE * len(self)), PARTNERS).astype(int)
        neighbours = ranked[:, ranks]
        # Repeats share the model's error at their setting, so they count once. Beside a shot
        # that differs in these columns alone, they are a direct comparison.
        direct = others[np.arange(len(self)), neighbours[:, 0]] < 1e-9
        labels = np.where(direct, -1 - np.arange(len(self)), self._settings)
        units = np.unique(labels, return_inverse=True)[1]
        losses = []
        for partners in neighbours.T[::-1]:
            swapped = self.points.copy()
            swapped[:, columns] = self.points[partners][:, columns]
            losses.append(self._loss(self.measured - self.predict(swapped)))
            harm = np.mean(losses, axis=0) - self._loss(self.residuals)
            harm = np.bincount(units, harm) / np.bincount(units)
            chance = p_value(harm.mean(), standard_error(harm), len(harm) - 1)
            # The furthest partners come first. If they do no harm, the nearer are not worth trying.
            if chance > HOPELESS:
                break
        return chance

    def neighbours(self) -> Array:
        """For each scored shot, those nearest to it in setting."""
        distances = self._distances + np.diag(np.full(len(self), np.inf))
        return np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]

    def by_distance(self, point: Array) -> Array:
        """The scored shots, those nearest to this point first."""
        return np.argsort((((self.points - point) / self._spread) ** 2).sum(axis=1), kind="stable")

    @cached_property
    def _spread(self) -> Array:
        spread = self.points.std(axis=0)
        return np.where(spread > 1e-12, spread, 1)

    @cached_property
    def _standard(self) -> Array:
        return np.asarray((self.points - self.points.mean(axis=0)) / self._spread)

    @cached_property
    def _distances(self) -> Array:
        return _distances(self._standard)

    def _loss(self, errors: Array) -> Array:
        """Cauchy's, so that one wild shot decides nothing.

        A slow trend is taken out first, or a knob that wandered could stand in for a drift.
        """
        if len(errors) >= FEWEST_TO_DETREND:
            limit = 3 * np.quantile(np.abs(errors), 0.8)
            trend = np.polynomial.Polynomial.fit(self.numbers, errors.clip(-limit, limit), 3)
            errors = errors - trend(self.numbers)
        usual = np.quantile(np.abs(self.residuals), 0.7) or np.ptp(self.measured) or 1
        return np.asarray(np.log1p((errors / usual) ** 2))


def setting_labels(points: Array) -> Array:
    """A whole number for each row, the same for repeats of a setting."""
    keys = (points * np.random.default_rng(0).random(points.shape[1])).sum(axis=1)
    return np.unique(keys, return_inverse=True)[1]


def _distances(points: Array) -> Array:
    """Squared, between all pairs of rows."""
    squares = (points**2).sum(axis=1)
    return np.asarray(squares[:, None] + squares - 2 * points @ points.T)
