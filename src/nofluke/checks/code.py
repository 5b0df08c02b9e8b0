"""Adapters that make a check of a plain function, or of a dataclass that has `grade` but no base class."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any, ClassVar

from nofluke.checks.base import CheckContext, OutputCheck, negated, subclass_with_key
from nofluke.checks.user_code import UserCode, needs_of
from nofluke.core.config import Share, given
from nofluke.core.fingerprints import Revised, revised
from nofluke.core.hints import Accepts, OrReference, default, typed_dataclass
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Needs
from nofluke.core.score import Score
from nofluke.files.python.dependencies import dependencies_of
from nofluke.files.python.loader import load_function, require_arguments, source_of
from nofluke.files.python.plugins import instantiate

__all__ = ["NotPython", "Python"]


@typed_dataclass()
class Python(OutputCheck):
    """Calls your function, sync or async, with the check's context.

    It returns a bool, a number in 0..1 (which passes from `min` up) or a Score, or raises AssertionError.
    """

    function: Accepts[Any, Callable[[CheckContext], Any] | str]
    _: KW_ONLY
    min: OrReference[Share] = default(0.5)

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self._function = function = load_function(self.function, workspace)
        require_arguments(function, "a check is called with one argument, its context", 1)
        self._workspace, self._guarded = workspace, UserCode(function, self.default_name(), self.min)

    def _analyse(self) -> tuple[Revised, Needs]:
        """Return what stands for the function in a fingerprint, and what the function needs."""

        def read() -> tuple[Any, Revised, Needs]:
            code = dependencies_of(function)
            # The function is kept so that its id is not reused.
            return function, revised(source_of(function, whole_file=False), code.fingerprint), needs_of(code)

        function = self._function
        return self._workspace.once(("source", id(function)), read)[1:]

    def default_name(self) -> str:
        name = getattr(self._function, "__name__", "")
        if not name.isidentifier():  # A lambda.
            return self.key
        return f"not_{name}" if self.negated else name

    def needs(self) -> Needs:
        return super().needs() | self._analyse()[1]

    def identity(self) -> Any:
        return {**given(self), "function": self._analyse()[0]}

    async def grade(self, context: CheckContext) -> Score:
        return await self._guarded.grade(context)


NotPython = negated(Python)


@dataclass(kw_only=True)
class _DataclassAdapter(Python):
    main = "settings"
    adapted: ClassVar[type]
    function: Any = None
    settings: Any

    def prepare(self, workspace: Workspace) -> None:
        key = self.key.removeprefix("not_") if self.negated else self.key
        self.function = instantiate(self.adapted, key, self.settings).grade
        super().prepare(workspace)

    def default_name(self) -> str:
        return self.key


@cache
def adapter_for(cls: Any, key: str) -> type[Python]:
    """Return a check class that builds `cls` from the value under `key`, and calls its `grade`."""
    adapter = subclass_with_key(_DataclassAdapter, key, name=cls.__name__)
    adapter.adapted = cls
    return adapter
