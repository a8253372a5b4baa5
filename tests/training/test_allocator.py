import os
import platform
import subprocess
import sys

import pytest

PROBE = """
import resource
from stoker.worker.allocator import keep_freed_memory

keep_freed_memory()
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    len(b"x" * 2**26)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
@pytest.mark.parametrize("tuning", [{}, {"MALLOC_TRIM_THRESHOLD_": "131072"}])
def test_freed_memory_is_used_again_unless_the_user_has_tuned_malloc(tuning):
    faults = int(subprocess.check_output([sys.executable, "-c", PROBE], env=os.environ | tuning))
    # Even in huge pages, a new block of this size takes 32.
    assert (faults >= 32) == bool(tuning)
