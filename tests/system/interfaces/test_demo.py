import subprocess
import sys

from tests.harness.cgroups import BUILD, Group


def test_the_demo_proves_its_points_and_cleans_up():
    done = subprocess.run([sys.executable, "-B", "-m", "tests.demo"], cwd=BUILD.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("Shown:") == 4
    assert not Group("apps").file("cgroup.procs").exists()
