"""Every Python that the tests start runs this first, since conftest.py puts it on the path.

Collecting garbage takes a third of the time in which such a process imports torch and exits.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
