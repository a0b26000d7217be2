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
CHANCE_WANDER = 4.0  # times the slow variation of pure noise, up to which wander may be chance and does not add up
SWING_ROOM = 2.5  # times the way that a feature has come and gone, after labels of less than a day
FIRST_DAYS = 2  # of learned samples, in which such swings count
TAIL_SIGMAS = 3.0  # the furthest that a direction's labelled extremes may lie
RANGE_SIGMAS = 5.5  # the range of each feature alone
LEVERAGE = 1.0  # how much of a long way along a shared factor is expected to show elsewhere
WILD_SPANS = 3.0  # a rare value this many ranges beyond the rest is a logger's error
SPELL_TRACKING = 1.2  # times the steady rate: how fast the level is followed across a lasting change
GAP_SLACK = 1.0  # the share of the drift that a gap may have hidden for which the limits widen

# Which stored model?
CARRIED_DRIFT = 1.0  # the share of the drift under other modes by which an entry is also tried moved
LOOSEST_FIT = 0.6  # the most that a block's median misfit may be under an entry that is recalled
LEAST_SLACK = 0.1  # the variance, in a sample's, by which a recalled level is always in doubt
ALL_CLEAR_DOUBT = 0.5  # the share of the move that counts so, where the entry would give the all-clear
GUESS_SLACK = 1.5  # the variance by which that move is in doubt, as a share of its own square
CLEARLY_NEW = 1.5  # the misfit from which one class's labelled samples speak of a new mode, and not of a wider range

# Camera lines
WIDEST_EDGE = 16  # pixels in a row that may each be a mixture of two classes
LINE_TRACKING = 1  # whether all classes follow an empty belt at the common rate
LINE_REFERENCE = 448  # rows of the detector's reference, since neighbouring pixels tell it little
PICKS, LABELLED_PICKS = 16, 128  # of a line, to learn from
EQUAL_SHARE = 1 / 16  # of a line, from which a class gets no more picks for being wider
EDGE_WEIGHT = 0.02  # the chance of a pixel near the border between two classes, against one inside

# Has it changed?
QUICK_SIGMAS, SLOW_SIGMAS = 3.4, 4.6  # the limits of the tests for a change, as one-sided normal quantiles
BRIEF_MARGINS = (40, 20, 7, 0, -2)  # added to the quick test's limit at each length, since brief excursions are common
ODD_HOURS = (5.0, 2.7, 2.5, 3.5, 5.0)  # and for each feature past the first, for states unlike any before
SLOW_MARGINS = (1.6, 1.5, 1.3, 1.1, 1.0, 0.85, 0.75)  # for each shape; the long ones allow for wander anyway
SPIKE_SIGMAS = 2.9  # past which an hour is damped
SPIKE_GROWTH = 0.8  # of what is left of it
FEW_HOURS = 120  # independent ones, with which the quick test's variances count twice
NEW_ERA = 5.0  # the most that a day since the latest step counts for in the quick test's covariances
UNSETTLED_MARGIN = 3.0  # over the limit, for a change within three days of a step to be told at once
WOLF = 0.26  # the logarithm of what each brief change multiplies the limits by
RHYTHM = 1.0  # the share of the learned daily and weekly rhythm that is taken off
HOLIDAY = 4.0  # the evidence with which a day counts as a day of rest
HOUR_WEIGHT = 0.85  # the share of an hour's expected spread that is its own, so that quiet hours count more
TRIFLE = 0.05  # the share of the rhythm's swing by which a forecast is always in doubt
SEASON = 0.002  # of the variance of the rhythm and of shared factors, what they are expected to wander in a day
UNSEEN_WALK = {True: 0.015, False: 0.06}  # of a day's noise, wander too slow to be measured; by whether there are hours
MODULATION = 0.6  # the share of its size by which a young step varies along itself from hour to hour
MISALIGNMENT = 0.2  # and in all other directions together
PARALLEL = 0.9  # the cosine from which a slow shift is more of an open change
PACE = 0.04  # the daily growth under which a ramp's direction counts as known
REPAIR_SIGMAS = 6.0  # the evidence needed of a step against an open change
GONE = 0.4  # the share of a change that may be left when it counts as gone
WANDERED = 1.8  # a change ends once it is within so many sigmas of the wander since its start
SAME_PLACE = 0.3  # the share of a change that a recalled model may leave unexplained
CHANGE_SLACK = 1.0  # the variance, in a sample's, by which the model's level is in doubt after a change
LEFT_OVER = 0.6  # the share of an acknowledged change that the model's charts may still show
FAR_DRIFT = 10.0  # spreads of the labelled days
MODEL_ERROR = 0.025  # the share by which a signature is taken to be off at each sensor
SHARED_ERROR = 0.1  # and the share of the usual difference between two causes
CAUSE_SIGMAS, CAUSE_FIT = 5.0, 0.6  # that slow growth along a known cause needs
LIKE_CAUSE = 0.7  # the fit from which a shift is taken to have a known cause
SAME_CAUSE = 0.5  # the cosine from which a part of a shift may be a change that has been growing
STILL_SEEN = 3.3  # sigmas along its cause, over which wander does not explain a change
TIES = 3.0  # the squared sigmas by which a cause that fits worse is e times less likely
