"""Python runs this in each process that a test starts.

Collecting garbage is a third of the time that importing torch and transformers takes.
"""

import atexit
import gc

gc.set_threshold(500_000)
atexit.register(gc.freeze)
