from hypothesis import HealthCheck, settings

# Seeded, and with no deadline because the first example compiles.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")
