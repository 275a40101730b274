import pytest


@pytest.fixture
def saved(tmp_path):
    """Save bytes or text under a suffix, and give the path."""

    def save(suffix, content):
        path = tmp_path / f"events{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
