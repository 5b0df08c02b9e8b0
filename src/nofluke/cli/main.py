"""The `nofluke` command's entry point."""

import gc
import sys
from typing import NoReturn

from nofluke.processes.platform import IS_POSIX


def main() -> NoReturn:
    gc.disable()  # This process makes next to nothing, and every command waits for it to start.
    if IS_POSIX:
        from nofluke.cli.supervisor import supervise
    else:
        from nofluke.cli.windows import supervise
    code = supervise()
    gc.freeze()  # Likewise on the way out.
    sys.exit(code)
