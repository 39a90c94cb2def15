"""`python -m boardcheck`, for an environment whose programs are not on the PATH."""

import os
import sys

from ._program import find

if __name__ == "__main__":
    os.execv(find(), ["boardcheck", *sys.argv[1:]])
