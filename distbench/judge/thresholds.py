"""Every threshold of the judge, with its reason. docs/reference/method.md has the measurements behind them.

A *gap* is a distance from the reference, as a share of the distance that the reference moved. *Twins* are copies of the
reference that train from slightly nudged weights, so their gap shows what rounding alone can do.
"""

from distbench.core.schema import AGREEMENT, CONCLUSIVE_SPREAD

# --- Restarted steps

# An update with a gap up to this always agrees. It cannot be lower, since no noise is measured for such steps.
STEP_FLOOR = AGREEMENT

# An update is wrong if its gap also exceeds this multiple of the twins' gap. Twins are nudged by more than a strategy's
# rounding amounts to, so a small multiple is generous.
STEP_NOISE_FACTOR = 4

# A step is decisive only if an error of this size would show in it. With too few such steps, a case is inconclusive.
DECISIVE_TOLERANCE = 0.25
FEWEST_DECISIVE_STEPS = 3

# A coincidence of rounding spoils only single steps. So if at least this share and this number of the steps disagree,
# they need no recheck.
CLEAR_SHARE = 0.75
CLEAR_COUNT = 6

# Rounding scatters an update in all directions, so it hardly changes the update's length. If the difference in length
# makes up this share of the gap in most steps, always with the same sign, the updates are wrong whatever the twins
# show.
LENGTH_SHARE = 0.8

# Two updates have the same direction if their cosine is above PARALLEL_COSINE. The ratio of their lengths then matches
# a known one, such as the number of replicas, if it is within RATIO_SLACK of it.
PARALLEL_COSINE = 0.999
RATIO_SLACK = 0.02

# --- Whole trainings

# Below this gap, two trainings still follow the same path. Real faults end with gaps of 5e-4 to 50, and chaotic
# divergence starts to grow quickly at about this size.
CALM_GAP = 1e-3

# Over many steps, runs that differ by rounding alone scatter by about this factor.
RUN_NOISE_FACTOR = 10

# When rounding flips one ReLU, an update changes by about 1e-2. A step that departs from the reference by more than
# SUSPECT_DEPARTURE is always rechecked. One that departs by more than GROSS_DEPARTURE, while the trainings still
# followed the same path, is not due to rounding even if it does not repeat.
SUSPECT_DEPARTURE = 0.05
GROSS_DEPARTURE = 0.5

# Replicas apply the same summed gradient, so healthy copies are equal to the last bit, unless that gradient is sparse:
# a GPU, or a CPU with several threads, adds its repeated rows in any order. The copies then part by rounding, as twins
# do. So they may differ by REPLICA_SPREAD, or by RUN_NOISE_FACTOR times the twins' gap, but never by more than
# GROSS_REPLICA_SPREAD.
REPLICA_SPREAD = 1e-6
GROSS_REPLICA_SPREAD = CONCLUSIVE_SPREAD

# Callbacks compute no gradient, so they add no chaos. They are judged for as long as the weights' gap is below this.
CALLBACK_GAP = 1e-2

# --- Reported figures

# The relative tolerance of a figure. Sums in float32 over a long epoch stay well within FIGURE_FLOOR, and a coarser
# dtype is allowed a few of its own rounding units.
FIGURE_FLOOR = 1e-3
FIGURE_ROUNDING_UNITS = 4

# A figure that has almost reached zero may also be off by this share of its value before training.
FIGURE_ZERO = 1e-6

# A metric counts examples, and rounding can flip a few of them. So it may be off by this many examples, or by this
# share of its value if that is more.
METRIC_EXAMPLES = 3
METRIC_FLOOR = 5e-3

# --- A materially worse model

# A model is worse if its accuracy is this much below the reference's, beyond the margin for the twins' range.
ACCURACY_DROP = 0.05

# A model without an accuracy is worse if it meets either pair of limits: its loss is this many times the reference's,
# and it has lost this share of what the reference gained by training. So it has either lost much of the gain, or a
# little of it with a far higher loss.
WORSE_LOSS = ((1.1, 0.2), (2.0, 0.01))

# A figure's margin is this many times its range among the reference and its twins.
QUALITY_SPREAD_FACTOR = 3

# A reference whose loss fell by less than this share has not learned.
LEAST_LEARNING = 0.01

# --- The real input

# Replicas repeat examples if the share of distinct ones is this much lower than on one device. Two replicas that read
# the same examples halve it, whereas sampling with replacement moves it by a few percent among this many examples.
DUPLICATE_SHARE = 0.25
FEWEST_EXAMPLES_FOR_DUPLICATES = 64

# One stack shuffles or augments anew in each epoch, and the other does not, if a figure is 0 on one and above this on
# the other. A full shuffle moves an example by a third of an epoch, and parallel readers by far less.
RENEWAL = 0.15

# --- Between stacks

# Once a twin has left the reference's path, later weights can only show a change between stacks of at least this size.
GROSS_CHANGE = 0.1

# A finding is materially worse if its size grows by this factor, or its share of the steps grows by this much.
WORSE_FACTOR = 2
WORSE_EXTENT = 0.2

# Along a track, a finding this many times larger than before is taken for another fault.
OTHER_FAULT_FACTOR = 10

# Two findings of one case are the same if their sizes differ by no more than this share. So a fault that shows alone on
# some releases is recognised on those where ordinary training is wrong too.
SAME_SIZE = 0.1

# Two errors are the same if their messages are this similar, apart from names and numbers. An exact match would be too
# strict, since commits reword messages a little.
SAME_ERROR = 0.7

# --- Which side of a change is right

# A training agrees with one side only if it lies this many times nearer to it than to the other, so that one which
# falls between the two speaks for neither.
NEARER_FACTOR = 10

# A model is clearly worse only if it gains less than this share of what the other gains. A fault that lengthens the
# updates lowers the loss of a short training, so a smaller difference could speak for the wrong side.
HARDLY_LEARNS = 0.1

# --- Speed

# On a shared machine, one case took from 2.8 to 4.2 ms a step in different processes. So timings that were not taken in
# pairs are trusted only to within this factor.
PROCESS_NOISE = 1.5

# Two processes of the same stack differ in speed by up to about this share for as long as they live, so a single pair
# confirms nothing.
PROCESS_BIAS = 0.02
FEWEST_PAIRS = 2
MOST_PAIRS = 8

# Pairs may scatter by more than that bias. A few pairs estimate the excess variance poorly, so the estimate gets this
# many extra degrees of freedom.
PRIOR_PAIRS = 1

# FALSE_ALARM is the chance of any false speed change in a whole report. Each comparison is tested again after every
# pair. By Pocock's boundary, MOST_PAIRS such sequential tests cost as much as LOOKS independent ones.
FALSE_ALARM = 0.05
LOOKS = 4

# A change is reported only if its interval lies beyond LEAST_EFFECT. Sampling ends once the interval lies within
# RESOLUTION of no change.
LEAST_EFFECT = 0.015
RESOLUTION = 0.05

# By default, the new stack may be this much slower than the old one. Small changes along a track are reported once they
# add up to as much.
SLOWDOWN_BUDGET = 0.10

# If the pairs average a change this large, it is not noise, even while their scatter keeps the interval wide.
GROSS_SPEED_CHANGE = 0.20

# Evaluating, predicting and starting an epoch take the smaller part of a training's time, so they block only when they
# are this much slower, if the budget is not larger.
SIDE_BUDGET = 0.5
# The gap between epochs must also grow by this many seconds, since it comes only once in an epoch.
LEAST_GAP_SECONDS = 0.1

# A step is traced too often if that happens this many times more often than on the old stack, and this many times more.
RETRACING_FACTOR = 2
RETRACING_MARGIN = 4

# --- asv's series, which must be finite and above zero

SERIES_FLOOR = 1e-6
SERIES_CEILING = 1e6
