"""`[streams.NAME.pool]`: when a stored model is recalled, and how many are kept."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

MetaFeature = Literal[
    "mean", "median", "t_mean", "min", "max", "sd", "iq_range", "mad", "range", "skewness", "kurtosis"
]


class PoolConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    block: Annotated[
        Annotated[int, Meta(ge=4, le=10_000)] | None,
        Meta(description="Samples in a block. Default: 10, or 50 for a forest."),
    ] = None
    distance: Annotated[
        Literal["braycurtis", "cosine"] | None,
        Meta(description="The distance between meta-features. Default: `braycurtis`."),
    ] = None
    meta_features: Annotated[
        tuple[MetaFeature, ...],
        Meta(description="The pymfe measures that describe a block. Default: `mean`, `sd` and `median`."),
    ] = ()
    weights: Annotated[
        dict[MetaFeature, Annotated[float, Meta(gt=0, le=1e6)]],
        Meta(description="A weight for each of the `meta_features`. Those not named have 1."),
    ] = {}
    max_distance: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="No entry further than this is reused. Default: derived from the stream's own blocks."),
    ] = None
    max_entries: Annotated[int, Meta(ge=1, le=1000, description="The most entries kept.")] = 32
    max_bytes: Annotated[int, Meta(ge=1024, description="The most bytes that the entries take in all.")] = 32 * 2**20
