import os
import subprocess
import sys

from tests import samples


def test_two_collections_name_the_same_tests(request):
    """pytest-xdist runs nothing if its workers collect different tests."""
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", "--assert=plain"]
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    listed = subprocess.check_output(command, cwd=samples.ROOT, env=environment, text=True)
    assert {item.nodeid for item in request.session.items} <= set(listed.splitlines())
