import os
import sys

if __name__ == "__main__":
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():  # noqa: PTH109
        del sys.path[0]  # `python -m` put it there, and a module in it may have the name of one that we need.
    from nofluke.cli.main import main

    main()
