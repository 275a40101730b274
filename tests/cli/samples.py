from tests.synthetic import random_events

SIZE = (40, 24, 2)
# Enough for a file of several chunks.
EVENTS = random_events(150_000, SIZE, 1_000_000)


def names_in(folder):
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()
    )
