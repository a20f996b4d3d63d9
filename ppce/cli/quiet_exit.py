"""An IPython extension that keeps a kernel silent while it closes.

ipykernel closes its sockets while one of its threads may still use them. On a busy machine, that
thread then prints a traceback below a run that went well.
"""

import atexit
import os


def load_ipython_extension(shell: object) -> None:
    # Exit handlers run last first: so this follows the notebook's own, and precedes ipykernel's.
    atexit.register(os.dup2, os.open(os.devnull, os.O_WRONLY), 2)
