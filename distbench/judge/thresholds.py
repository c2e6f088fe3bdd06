"""Every threshold of the judge, with its reason. docs/method.md has the measurements behind them."""

from distbench.core.schema import AGREEMENT

# --- Restarted steps

# It cannot be lower, since records have no noise for such steps.
STEP_FLOOR = AGREEMENT

# Twins are nudged further than a strategy's rounding reaches, so a small multiple of their gap is generous.
STEP_NOISE_FACTOR = 4

# A step tells something only if an error of this size would show. With too few of them, nothing can be told.
DECISIVE_TOLERANCE = 0.25
FEWEST_DECISIVE_STEPS = 3

# A coincidence of rounding spoils single steps. When this share of the steps disagree, and at least this
# many, there is no need to recheck.
CLEAR_SHARE = 0.75
CLEAR_COUNT = 6

# Rounding scatters an update in all directions, so it hardly changes its length. Where the length alone makes
# up this share of the gap, in most steps and always the same way, the twins' noise is no excuse.
LENGTH_SHARE = 0.8

# Updates point the same way above this cosine, and then have a known ratio if within this share of it.
PARALLEL_COSINE = 0.999
RATIO_SLACK = 0.02

# --- Whole trainings

# Below this gap two trainings are still on one path; real faults end at 5e-4 to 50, and chaos takes off here.
CALM_GAP = 1e-3

# Over many steps, runs that differ by rounding alone scatter by about this factor.
RUN_NOISE_FACTOR = 10

# One ReLU that rounding tips over changes an update by about 1e-2. A departure beyond the first figure is
# always rechecked. One beyond the second, from a calm path, is no rounding even if it does not repeat.
SUSPECT_DEPARTURE = 0.05
GROSS_DEPARTURE = 0.5

# Replicas apply the same summed gradient, so healthy copies are equal to the last bit.
REPLICA_SPREAD = 1e-6

# Callbacks take no gradient, so they add no chaos. They are judged while the weights agree this well.
CALLBACK_GAP = 1e-2

# --- Reported figures

# float32 sums over a long epoch stay well within this share; a coarser dtype gets a few of its own units.
FIGURE_FLOOR = 1e-3
FIGURE_ROUNDING_UNITS = 4

# A figure that has all but reached zero is compared on the scale that it started from.
FIGURE_ZERO = 1e-6

# A metric counts examples, and rounding can tip a few over its edge.
METRIC_EXAMPLES = 3
METRIC_FLOOR = 5e-3

# --- A materially worse model

ACCURACY_DROP = 0.05

# Without an accuracy: the loss is this many times the reference's, and this share of the gain is lost.
# Either much of the gain, or a little of it with a far higher loss.
WORSE_LOSS = ((1.1, 0.2), (2.0, 0.01))

# The margin grows by this many times the range among the reference and its twins.
QUALITY_SPREAD_FACTOR = 3

# A reference whose loss fell by less than this share has not learned.
LEAST_LEARNING = 0.01

# --- Between stacks

# Once a twin has left the reference's path, later weights tell only of gross changes.
GROSS_CHANGE = 0.1

# A finding is materially worse at this many times its size, or on this much more of the steps.
WORSE_FACTOR = 2
WORSE_EXTENT = 0.2

# Along a track, a finding this many times larger than before is taken for another fault.
OTHER_FAULT_FACTOR = 10

# Two errors whose messages share this much, apart from names and numbers, are one. Commits reword them a little.
SAME_ERROR = 0.7

# --- Speed

# On a shared machine one case took 2.8 to 4.2 ms a step from one process to the next. Timings that were not
# taken in pairs are trusted no further.
PROCESS_NOISE = 1.5

# Two processes of one stack differ by up to about this much for as long as they live, so one pair confirms nothing.
PROCESS_BIAS = 0.02
FEWEST_PAIRS = 2
MOST_PAIRS = 8

# Pairs may scatter more than that. So few of them tell the excess poorly, and it counts as if from this many more.
PRIOR_PAIRS = 1

# The chance of any false change in a whole report. Each comparison is looked at after every pair, which on
# Pocock's boundary for MOST_PAIRS looks costs as much as this many tests.
FALSE_ALARM = 0.05
LOOKS = 4

# A change must be beyond the first figure to be called one. Sampling ends once it cannot reach the second.
LEAST_EFFECT = 0.015
RESOLUTION = 0.05

# NEW may be this much slower than OLD. Small steps along a track are a drift once they add up to as much.
SLOWDOWN_BUDGET = 0.10

# Pairs that lie this far out on average are not noise, even while their scatter keeps the interval wide.
GROSS_SPEED_CHANGE = 0.20

# --- asv's series, which must be finite and above zero

SERIES_FLOOR = 1e-6
SERIES_CEILING = 1e6
