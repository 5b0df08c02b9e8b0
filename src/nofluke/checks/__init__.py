"""The built-in checks, and the base classes for writing your own.

Each class is named after its YAML key: `not_contains` is `NotContains`. A check is built in if it is in the
`__all__` of a module that is imported here.
"""

import typing

from nofluke.checks.base import *
from nofluke.checks.budget import *
from nofluke.checks.code import *
from nofluke.checks.folder import *
from nofluke.checks.human import *
from nofluke.checks.judge.check import *
from nofluke.checks.logic import *
from nofluke.checks.number import *
from nofluke.checks.retrieval import *
from nofluke.checks.similarity import *
from nofluke.checks.structure import *
from nofluke.checks.text import *
from nofluke.checks.tools import *

if not typing.TYPE_CHECKING:
    __all__ = [name for name in dir() if name[0].isupper()]
