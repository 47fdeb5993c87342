"""The policy, the checks, waivers, and the one function that decides."""
