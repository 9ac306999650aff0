"""The constants of `auto` that were chosen by trial. docs/auto.md puts each in its equation.

benchmarks/strategies/ holds the problems that they were chosen on, and the scripts that did it.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """One set for every problem. Levels are warped costs, from 0 at the lowest shot to 1."""

    # The opening
    probes: float = 2.0  # joint steps of the final size: this many,
    probes_per_root: float = 0.5  # and this many times the root of the dimension
    step_smoothness: float = 1.4  # of a step along a waveform
    shrink: float = 3.5  # of the step, after it overshot
    lost_signal: float = 0.15  # a step overshot if it left this share of a signal,
    lost_ratio: float = 7.0  # or multiplied a positive cost by this,
    plateau: float = 0.5  # or if three losses all exceed this share of the largest
    sweep_below: float = 0.2  # share of the first step, below which knobs step alone
    sweep_first: float = 2.5  # such a step, in lengths of a joint one
    sweep_growth: float = 4.0  # of a step that was not felt
    sweep_felt: float = 0.6  # share of the joint steps' largest change in cost
    sweep_alike: int = 2  # knobs felt at once, after which all are taken to be alike

    # The subspace
    subspace_from: int = 14  # free continuous columns
    first_directions: float = 6.0
    direction_shots: float = 20.0  # the square of the shots over this is added to them

    # Telling a signal from a floor, in standard deviations unless said
    wide_change: float = 0.15  # share of a cost's own size
    stands_out: float = 4.0
    start_leads: float = 3.0
    start_repeats: int = 8  # shots
    lone_window: float = 4.0  # radii of a lone peak, beyond which its floor is not modelled
    lone_peak: float = 0.45  # share of a peak's lead that its neighbours keep
    rank_test: float = 3.0
    first_hit: float = 2.6
    repeat_noise: float = 0.07  # unexplained scatter in level, above which it repeats a shot
    search_growth: float = 2.5  # of the region searched, over the region explored
    creep: float = 0.1  # share of a range, from a good shot, without scouting

    # The window and the frame
    floor: float = 0.1  # share of the costs' range that counts as floor
    window: float = 6.0  # in typical distances
    window_noise: float = 60.0  # in deviations of the noise
    forgotten: float = 0.15  # the largest share of a long run's shots that is let go
    spread: float = 0.06  # of the shots, as a share of the range, at which there is no zoom
    zoom: float = 0.9  # how fully the columns' common spread is followed,
    zoom_column: float = 0.5  # and each column's own
    zoom_out: float = 0.25  # the most that the zoom falls below zero
    centre_power: float = 2.0
    anchor: float = 0.5  # share of the way from the centre back to the first shot

    # The hyperpriors: medians, and the spreads of their logarithms
    size: float = 0.3
    size_spread: float = 1.5
    length: float = 0.14
    length_spread: float = 0.4
    relevance: float = 0.4  # the spread of the lengths between columns
    tails: float = 0.1
    coupling: float = 0.195
    coupling_freedom: float = 0.7
    curvature: float = 1.8
    curvature_spread: float = 0.27
    flattening: float = 0.06
    offset: float = 0.11
    offset_spread: float = 0.45
    offset_follows: float = 0.38  # the power of a column's length that its offset goes with
    inward: float = 4.5
    skew: float = 0.8
    skew_spread: float = 0.25
    roughness: float = 0.07
    roughness_spread: float = 1.0
    rough_length: float = 0.25
    cost_noise: float = 0.015
    signal_noise: float = 0.05
    noise_spread: float = 1.6
    misfit: float = 0.015
    nugget: float = 0.003
    faintest: float = 0.08  # share of a signal, below which the warp is straight
    bend_spread: float = 0.95
    power_spread: float = 0.6
    gradient_drift: float = 0.35
    level_drift: float = 0.025
    smoothness: float = 0.8
    offset_smoothness: float = 1.3

    # The fit
    growth: float = 0.06  # of the number of shots, between fits
    fit_steps: int = 12
    most_fitted: int = 400  # shots; a fit takes as long as a dozen posteriors
    most_held: int = 1500  # shots; the time for a posterior grows with their number cubed
    roughness_favour: float = 3.0  # in nats
    outlier: float = 3.0  # deviations worse than the other shots predict,
    lucky_outlier: float = 4.1  # and better

    # The recommendation and its uncertainty
    wariness: float = 1.0  # deviations by which a setting is taken to be worse than predicted
    reach: float = 0.15  # from the best measured point, as a share of the range in use
    promise: float = 0.35  # in level, for one column
    harmless_risk: float = 0.15  # of a bad shot; it may be only the blur of a cliff nearby
    fewest_for_uncertainty: int = 10  # good shots
    inflation: float = 1.2  # of the posterior's deviation,
    inflation_shots: float = 11.0  # plus this over the number of shots
    selection: float = 1.2  # a further factor for a point that was chosen for looking good
    bias_shots: float = 29.0  # with this many, the model's bias is as large as one shot's noise

    # The knowledge gradient
    challengers: int = 32
    draws: float = 0.55  # share of the gradient's covariance that they are drawn with
    damping: float = 0.15
    longest: float = 0.62  # step to one, in lengths
    behind: float = 0.35
    margin: float = 1.6  # shots are planned for this many times the noise's variance
    distrust: float = 0.05
    caution: float = 2.5  # how strongly a shot that is expected to be poor is discounted
    risk_aversion: float = 3.0
    hopeless_risk: float = 0.3  # of a bad shot, above which nothing more is to be learned there
    tries: int = 128
    refine_steps: int = 6

    # Restarts
    far: float = 0.1  # share of the range, beyond which a shot counts as scouting
    most_scouted: int = 12  # columns; with more, a random point is never near another basin
    settled: float = 0.02  # share of its gain that is left in a basin when restarts may begin,
    finished: float = 0.004  # and when they come at their full rate
    first_rest: float = 3.0  # shots
    most_away: int = 3  # scouts in a row
    survey_margin: float = 0.15  # of the box on each side
    restart_shots: int = 6  # for each column
    rim: float = 0.7  # a basin reaches up to this share of its gain
    deep: float = 0.1  # shots within this share of the gain from the record bear a new basin out
    hope: float = 6.0  # a new basin may be this many times deeper than its model expects

    # Jumps
    jump_shots: int = 3  # poor ones in a row, where shots were good
    jump_loss: float = 0.1  # by which they are poor, as a share of the gain,
    jump_scatter: float = 3.0  # and in deviations of the costs there

    # The quadratics
    quadratics: int = 12  # members of the ensemble
    quadratics_from: int = 30  # good shots,
    quadratic_columns: int = 8  # and free numeric columns
    quadratic_shots: int = 300  # the most that they hold
    quadratic_rank: int = 12
    quadratic_decay: float = 1.6  # the power by which a row's size falls with its number
    quadratic_size: float = 2.6  # of all rows together
    anchor_spread: float = 0.6  # share of the prior's deviation that the anchors are drawn with
    quadratic_damping: float = 0.3
    quadratic_margin: float = 0.2  # ln of how much smaller their errors must be for them to steer,
    quadratic_evidence: float = 1.0  # and the standard errors past it at which that changes
    rise: float = 0.08  # in cost of their shots, as a share of what is left to gain,
    rise_noise: float = 3.0  # and at least in deviations of the noise

    # The nets
    nets_from: int = 300  # good shots; before that they save none
    forced_nets_from: int = 80  # with model = "ensemble"
    net_memory: float = 0.07  # of a waveform's recent past, as a share of its duration
    net_input: float = 0.4  # the size of a typical shot's step, as the nets see it,
    net_shape: float = 3.0  # and of a waveform's whole range
    net_output: float = 20.0  # their unit of level, in median deviations of the shots
    net_steps: int = 6  # of training, for each shot
    net_rate: float = 0.01
    net_cooling: float = 2000.0  # steps, after which the rate falls as one over their root
    net_decay: float = 0.05  # of the weights, over the number of shots
    stacked_shots: int = 150  # the latest, from which their weight is found
    net_earns: float = 3.0  # standard errors of that weight, above which they get it,
    net_keeps: float = 1.0  # and below which they lose it
    net_favour: float = 2.5  # a factor on it
    net_weight: float = 0.88  # the largest


TUNING = Tuning()


@dataclass(frozen=True)
class ReadingsTuning:
    """Of the models of readings. docs/reading-models.md puts each in its equation."""

    # The hyperpriors of the quadratic and Matérn terms, 1 / length², the drift and the misfit
    medians: tuple[float, ...] = (0.03, 0.1, 0.3, 0.003, 0.001)
    spreads: tuple[float, ...] = (2.5, 2.5, 1.2, 2.0, 2.0)
    relevance: float = 0.4  # the spread of the logarithms of the columns' scales
    own_scale: float = 0.6  # how fully a column's scale follows the spread of its shots
    far: float = 3.0  # typical distances, beyond which a shot counts for less in that
    noise: float = 0.005  # variance, relative to the linear term's
    noise_spread: float = 2.5
    dependence: float = 0.4  # m outputs count as m to the power of 1 less this

    # The fit
    growth: float = 0.08  # of the number of shots, between fits
    most_fitted: int = 130  # shots
    most_held: int = 300
    most_reported: int = 60
    outlier: float = 4.0  # deviations
    inflation: float = 1.0  # of a deviation,
    inflation_shots: float = 4.0  # plus this over the number of shots

    # A formula
    bottom_share: float = 0.2  # of its slope that must lead to a minimum of its own
    lead_with_bottom: float = 1.5  # its errors over the cost model's, up to which it leads
    lead_without: float = 0.5
    wariness: float = 1.0  # factor on the readings' variance
    reach: float = 1.0  # of the optimum from the best shot, in typical steps for each column
    descent_steps: int = 40
    damping: float = 1.0
    longest: float = 1.5  # step to a shot, in typical steps
    level: float = 1.0  # the weight of the readings at the optimum beside their contrasts
    caution: float = 0.5

    # Limits
    shot_risk: float = 0.015  # of crossing, that a shot may take
    result_risk: float = 0.045
    extrapolation: float = 2.5  # further variance away from the shots, relative to the posterior's;
    bent: float = 0.6  # half of it counts if the kernel's nonlinear terms are as large as this
    first_step: float = 0.03  # share of each range
    widest_step: float = 0.08  # likewise, of an opening step that a limit has turned aside
    step_growth: float = 2.0  # of a step, over the distance explored
    approach: float = 0.55  # the largest share of the room left to a limit that a step may use,
    least_approach: float = 0.2  # and the share that it may use however flat the reading has been
    most_searched: int = 5000  # shots that the search for a way in learns from


READINGS = ReadingsTuning()
