"""The kinds of input data that goldens can be made from. No numpy: the command line lists them."""

DATA_KINDS = {
    "random": "Seeded random numbers",
    "ramp": "1, 2, 3, ...: a value tells where it came from",
    "negative": "All below zero: exposes a maximum that starts at 0, and zero-filled lanes",
    "ties": "Only 1, 2 and 3: exposes the order among equal maxima, and rounding of halves",
    "special": "Random, with some NaN, infinities and negative zeros",
    "extremes": "The dtype's largest and smallest values: exposes overflow and saturation",
}
