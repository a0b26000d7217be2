"""The numbers that the default model's behaviour rests on. They are the same for every stream.

The ablation and its tests switch a mechanism off by patching its number here. Kernels get theirs at each refit.
"""

# Which class?
METRIC_RANK = 16  # directions of variation that the moving windows discount
CLUSTERS_PER_CLASS = 4
VOTE_WEIGHT = 0.5  # the power of the neighbours' votes, beside the clusters' own fit
COMMON_RATE = 0.04  # the share of a sample's offset by which all classes follow it, while they take turns
SEASON_RATE = 0.25  # more of the same, along the strongest direction
OWN_RATE = 0.04  # the same for the sample's own cluster
MOMENTUM = 0.4
FEW_FEATURES = 10  # with more, only that share of self-labels is kept: wrong ones have more ways to mislead
FISHER_POWER = 1.0  # of the labelled samples' feature weights
SMOOTH = 0.12  # the share of variation that carries over between samples, above which self-labels are not kept
STEADY_RUN = 12  # samples of one class in a row, after which classes no longer count as taking turns
EPISODE_SHARE = 0.125  # of a long run of an unusual class, the samples that count towards the range; 1 for no episodes
STEADY_TRACKING = 1.0  # divided by about the number of labels, the rate at which a steady stream is followed
SMOOTH_TRACKING = 0.25  # the share of that rate for a smooth stream of several classes

# Is it new?
SIGMAS = 3.4  # the least limit of each chart, as a one-sided normal quantile
MARGIN = 1.1  # over the 98th percentile of held-out squared distances
SENSITIVITY = {"low": 1.8, "normal": 1.0, "high": 0.7}  # times the limits on squared distances
MEAN_SAMPLES = (6, 36)  # in the running means
MEAN_ROOM = 1.0  # times the running means' limits
UNSEEN_DRIFT = 8e-6  # of a sample's variance, for each label: the more labels, the slower the level is followed
ENERGY_SAMPLES = 5
ENERGY_MARGIN = 1.65
RETURN_SIGMAS = 2.3  # by which the latest samples must lack a mean's offset for that to count as over
RETURN_SLACK = 0.5  # the variance, in a sample's, by which the level is in doubt after a long fault
UNFINISHED_POWER = 4.0  # how much further a direction is expected to go if it has not yet come back
WANDER = 0.8  # the weight of slow variation, which is expected to go on
SHARED_WANDER = 4.0  # how much of the typical direction's wander every smooth direction is allowed
DELAY = 0.06  # the share of the history for which a self-labelled sample waits before it widens the limits
CLASS_WANDER = 1.0  # the share of the scatter between classes by which a smooth direction may move within one
AGEING = 4.0  # how fast wander adds up while nothing is learned, per length of the history
TAIL_SIGMAS = 3.0  # the furthest that a direction's labelled extremes may lie
RANGE_SIGMAS = 5.5  # the range of each feature alone
LEVERAGE = 1.0  # how much of a long way along a shared factor is expected to show elsewhere
WILD_SPANS = 3.0  # a rare value this many ranges beyond the rest is a logger's error
SPELL_TRACKING = 1.2  # times the steady rate: how fast the level is followed across a lasting change
GAP_SLACK = 1.0  # the share of the drift that a gap may have hidden for which the limits widen

# Which stored model?
CARRIED_DRIFT = 1.0  # the share of the drift under other modes by which an entry is also tried moved
LEAST_SLACK = 0.1  # the variance, in a sample's, by which a recalled level is always in doubt
ALL_CLEAR_DOUBT = 0.5  # the share of the move that counts so, where the entry would give the all-clear
GUESS_SLACK = 1.5  # the variance by which that move is in doubt, as a share of its own square
CLEARLY_NEW = 1.5  # the misfit from which labelled samples speak of a new mode, and not of a wider range
