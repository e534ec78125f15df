"""The program as `import gemb` starts it: it stops, with a checkpoint, if its caller dies."""

import ctypes
import signal

from gemb_cli.main import main

_PR_SET_PDEATHSIG = 1

# The caller stops it by this signal too, so it must count even if the caller ignores it.
signal.signal(signal.SIGTERM, signal.SIG_DFL)
ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
main()
