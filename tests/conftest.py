import os

from hypothesis import HealthCheck, settings

from npu_ops.ops import OPERATORS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "search", settings.get_profile("seeded"), derandomize=False, max_examples=1000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

OPERATORS["flip"] = "examples.flip:FLIP"
