"""Every constant of `auto` that was chosen by trial. docs/auto.md puts them in their equations."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Opening
    probes: float = 2.0
    probes_per_root: float = 0.5
    shrink: float = 3.5
    lost_signal: float = 0.15
    lost_ratio: float = 7.0
    plateau: float = 0.5
    step_smoothness: float = 1.4
    sweep_below: float = 0.2
    sweep_first: float = 2.5
    sweep_growth: float = 4.0
    sweep_felt: float = 0.6
    sweep_alike: int = 2
    window_noise: float = 60
    distrust: float = 0.05
    # Window and frame
    window: float = 6.0
    spread: float = 0.06
    zoom: float = 0.9
    zoom_column: float = 0.5
    zoom_out: float = 0.25
    centre_power: float = 2.0
    anchor: float = 0.5
    # Hyperpriors
    size: float = 0.3
    size_spread: float = 1.5
    length: float = 0.14
    length_spread: float = 0.4
    curvature: float = 1.8
    curvature_spread: float = 0.27
    flattening: float = 0.06
    offset: float = 0.11
    offset_spread: float = 0.45
    offset_follows: float = 0.38
    skew: float = 0.8
    skew_spread: float = 0.25
    cost_noise: float = 0.015
    signal_noise: float = 0.05
    noise_spread: float = 1.6
    misfit: float = 0.015
    roughness: float = 0.07
    roughness_spread: float = 1.0
    rough_length: float = 0.25
    bend_spread: float = 0.95
    power_spread: float = 0.6
    faintest: float = 0.08
    gradient_drift: float = 0.35
    level_drift: float = 0.025
    smoothness: float = 0.8
    offset_smoothness: float = 1.3
    relevance: float = 0.4
    tails: float = 0.1
    coupling: float = 0.195
    coupling_freedom: float = 0.7
    inward: float = 4.5
    nugget: float = 0.003
    # Fit
    denoise: float = 1.0
    roughness_favour: float = 3.0
    outlier: float = 3.0
    lucky_outlier: float = 4.1
    growth: float = 0.06
    fit_steps: int = 12
    # Recommendation
    wariness: float = 1.0
    promise: float = 0.35
    reach: float = 0.15
    # Knowledge gradient
    caution: float = 2.5
    longest: float = 0.7
    margin: float = 3.0
    draws: float = 0.7
    damping: float = 0.15
    behind: float = 0.35
    refine_steps: int = 6
    challengers: int = 32
    tries: int = 128
    hopeless_risk: float = 0.3
    risk_aversion: float = 3.0
    settled: float = 0.02
    finished: float = 0.004
    first_rest: float = 3.0
    most_away: int = 3
    most_scouted: int = 12
    survey_margin: float = 0.15
    restart_shots: int = 6
    rim: float = 0.7
    deep: float = 0.1
    hope: float = 6.0
    nets_from: int = 500
    forced_nets_from: int = 80
    path: float = 4.0
    # Signal
    first_hit: float = 2.6
    hit: float = 4.0
    repeat_noise: float = 0.07


TUNING = Tuning()
