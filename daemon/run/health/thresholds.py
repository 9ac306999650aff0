"""Every threshold of the health checks. docs/health.md says how they work together."""

# Plateaus: costs that have stopped varying, exactly or but for noise.
MEMORY = 304  # shots: the first WINDOW of the run, and the latest
SHORTEST_STREAK = 5  # equal costs
SHORTEST_PLATEAU = 8  # noisy costs, or equal ones in a finished table
BAND = 3.0  # standard deviations either side of a plateau's level
CLEAR = 6.0  # standard deviations: a cost this far from the level is no part of the plateau
CHANCE = 4e-3  # that noise made a plateau; divided by the square of the shots before it
NEAR_ZERO = 0.1  # of the earlier cost: what a dead detector may still read
WIDE = 0.3  # of a knob's range: settings this far apart should give different costs
PATIENCE = 24  # shots for a fall to zero to prove real, if no settings were known to differ
RESPONSE = 0.3  # of its old distance from the plateau: a reference that keeps this is healthy
EVIDENCE = 100.0  # the references' squared old distances, in standard deviations, must sum to this
EXACT_REFERENCES, NOISY_REFERENCES = 3, 8  # the fewest for a verdict

# The baseline: the best neighbourhood among a window of consecutive shots.
WINDOW, FIRST_WINDOW = 48, 16
STRIDE = 8  # shots between searches for a better one
SAME_SETTING = 0.01  # in the unit cube; leaves room for rounding to an instrument's resolution

# Shortfalls, as shares of the signal: the gap between a good setting's cost and a poor one's.
DRIFT_SHARE = 0.2
COLLAPSE_SHARE = 0.7
FLOOR_SHARE = 0.15  # poor costs that lie this close together are the no-signal floor
# And as shares of the cost itself, since a run that began near its optimum has seen a small gap.
SMALLEST_CHANGE = 0.05
COLLAPSE_WITHOUT_FLOOR = 0.6
COLLAPSE_OF_A_LOSS = 10.0  # times the worst cost so far

RECENT, LUCKY = 20, 2  # a shortfall is suspect when all but LUCKY of RECENT shots show it
FEWEST_REFERENCES, MOST_REFERENCES = 5, 12
STANDARD_ERRORS = 4.0  # doubled for a verdict on fewer than MOST_REFERENCES

# Shots before a suspicion that proved groundless may be raised again. The wait doubles each time.
SHORTEST_WAIT, LONGEST_WAIT = 50, 400

# Context. A poor shot counts only where earlier shots did well, and a reference is one of those.
LIKE_CONTEXT = 0.25  # of the range over which they did
PRECEDENTS = 5  # the nearest, of which the best is the reference
