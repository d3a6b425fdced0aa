import sys

import pytest

from minigrad.course.content.steps import FILES


@pytest.fixture(autouse=True)
def forgetting_the_students_modules():
    yield
    for name in FILES:
        sys.modules.pop(name, None)
