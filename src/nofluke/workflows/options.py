"""The options of a run, which the command's flags and the keywords of `nofluke.run` share."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from nofluke.core import limits
from nofluke.core.config import LISTED, NUMERIC, PATH, Config, Name, field_names, validated
from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Selection
from nofluke.core.suite import TrialCount
from nofluke.files.columns import parse_columns
from nofluke.files.text import shown
from nofluke.store.store import store_path


@dataclass(kw_only=True)
class Options(Config):
    case: Annotated[list[Name], LISTED] = field(default_factory=list)
    tag: Annotated[list[Name], LISTED] = field(default_factory=list)
    variant: Annotated[list[Name], LISTED] = field(default_factory=list)
    race: bool = False
    trials: TrialCount | None = None
    concurrency: Annotated[int, Field(ge=1, le=limits.CONCURRENCY), NUMERIC] | None = None
    seed: int | None = None
    name: Name | None = None
    holdout: bool = False
    failed: bool = False
    resume: Name | None = None
    baseline: Annotated[Name | None, PATH] = None
    against: str | None = None
    replay: Annotated[Name | None, PATH] = None
    no_replay: bool = False
    columns: Annotated[dict[str, str | None], BeforeValidator(parse_columns)] = field(default_factory=dict)
    max_cost: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMERIC] | None = None
    dask: Name | None = None
    dry_run: bool = False
    store: Any = None
    out: Any = ()

    def __post_init__(self) -> None:
        if self.replay and self.no_replay:
            raise NoflukeError("--replay and --no-replay contradict each other", "leave one out")
        # Made absolute now, since an agent may change the working folder.
        self.store = store_path(self.store)
        targets = [self.out] if isinstance(self.out, str | os.PathLike) else self.out or ()
        self.out = [Path(target).absolute() for target in targets]

    @property
    def selection(self) -> Selection:
        return Selection(cases=self.case, tags=self.tag, trials=self.trials, holdout=self.holdout)

    @property
    def store_flag(self) -> list[str]:
        """Return the words that a suggested command needs in order to use the same store."""
        return [] if self.store == store_path(None) else ["--store", shown(self.store)]


def options_from(**flags: Any) -> Options:
    """Validate a command's flags. One that is None was not given."""
    return validated(Options, {name: value for name, value in flags.items() if value is not None})


def options_among(arguments: dict[str, Any]) -> Options:
    """Validate those of a command's arguments that are named like a field of `Options`."""
    return options_from(**{name: arguments.get(name) for name in field_names(Options)})
