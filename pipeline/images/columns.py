"""The names of the region features, in column order."""

_RGB = ("red", "green", "blue")
_LAB = ("l", "a", "b")
_STATISTICS = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "asm")
_TEXTURE = (
    *(f"{statistic}_{angle}" for statistic in _STATISTICS for angle in (0, 45, 90, 135, 180)),
    *("lbp_sum", "lbp_mean", "edge_sum", "edge_mean"),
)
_OUTLINE = (
    *("left", "right", "top", "bottom", "box_area", "area", "perimeter", "eccentricity"),
    *("orientation", "convex_area", "euler_number", "solidity"),
    *(f"mean_{channel}" for channel in _RGB),
    *(f"hu_{order}" for order in range(1, 8)),
)

BASIC = ("mean_red", "mean_green", "mean_blue", "mean_x", "mean_y")
PAPER = (
    *BASIC[:3],
    *(f"colour_cube_{octant:03b}" for octant in range(8)),
    "altitude",
    *BASIC[3:],
    *_TEXTURE,
    *(f"outside_{name}" for name in _TEXTURE),
    *(f"outline_{name}" for name in _OUTLINE),
)
RICH = (
    *PAPER,
    *(
        f"lab_{moment}_{channel}"
        for moment in ("mean", "spread", "slope_x", "slope_y", "gradient")
        for channel in _LAB
    ),
    *("curvature_x", "curvature_y", "peaks", "spread_x", "spread_y", "slant"),
    *(f"gradient_direction_{direction}" for direction in range(16)),
    *(f"lbp_share_{group}" for group in range(6)),
    "area",
    *(f"coarse_direction_{direction}" for direction in range(8)),
    *(f"{channel}_{way}_{axis}" for channel in "ab" for axis in "xy" for way in ("rise", "fall")),
    *(f"{kind}_{angle}" for angle in (0, 45, 90, 135) for kind in ("ridge", "valley")),
    *(f"gradient_{direction}_offset_{axis}" for axis in "xy" for direction in range(8)),
    *(f"l_moment_{powers}" for powers in ("xx", "xy", "yy", "xxx", "xxy", "xyy", "yyy")),
)

COLUMNS = {"basic": BASIC, "paper": PAPER, "rich": RICH}
