"""What to do: the target, the load, the documented caches and the gates."""

from leakcheck.profile.loading import build_profile, existing, read_gates, with_options
from leakcheck.profile.schema import Profile, Request, Target, name_of

__all__ = [
    "Profile",
    "Request",
    "Target",
    "build_profile",
    "existing",
    "name_of",
    "read_gates",
    "with_options",
]
