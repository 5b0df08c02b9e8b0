"""Types that tell mypy and pyright what a user may pass to Suite, Case, Gate and the checks.

A field often accepts more than it holds after validation: `times=2` becomes a range, and "$expected"
becomes the case's value. Type checkers see `Accepts[Held, Written]` as a descriptor that is set with one
type and read as the other. At run time it is just `Held`, which is what pydantic validates against.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, dataclass_transform

Held = TypeVar("Held")
Written = TypeVar("Written")
T = TypeVar("T")

if TYPE_CHECKING:

    class Accepts(Generic[Held, Written]):
        def __get__(self, instance: object, owner: Any) -> Held: ...
        def __set__(self, instance: object, value: Written) -> None: ...

    class OrReference(Accepts[Held, Held | str]): ...

    class OrMapping(Accepts[Held, Held | Mapping[str, Any]]): ...

else:

    class Accepts:
        def __class_getitem__(cls, types):
            return types[0] if isinstance(types, tuple) else types

    OrReference = OrMapping = Accepts


def default(value: Any = MISSING, *, factory: Any = MISSING) -> Any:
    """Declare the default of an `Accepts` field. A type checker would refuse a plain one."""
    return field(default=value, default_factory=factory)


@dataclass_transform(field_specifiers=(field,))
def typed_dataclass(*, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """Make a dataclass. Under plain `@dataclass`, mypy misreads an `Accepts` field that has no default."""
    return dataclass(kw_only=kw_only)


class HasGrade(Protocol):
    def grade(self, context: Any, /) -> Any: ...


AgentLike = Callable[..., Any] | str | Mapping[str, Any]
CheckLike = HasGrade | Callable[[Any], Any] | Mapping[str, Any]
