from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Reference values and real data that may not be redistributed, in a folder beside this one."""
    if not SHARED.is_dir():
        pytest.skip("needs the folder ../shared")
    return SHARED
