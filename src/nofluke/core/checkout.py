"""The settings for running an agent as it was at a commit."""

from dataclasses import dataclass, field
from typing import Annotated

from nofluke.core.config import LISTED, Config, Name


@dataclass(kw_only=True)
class CheckoutSettings(Config):
    """How to complete the checkout of an earlier commit. Paths are relative to the suite."""

    build: list[str] = field(default_factory=list)  # A command, run once in the suite's folder there.
    share: Annotated[list[Name], LISTED] = field(default_factory=list)  # Used as they are now.
    omit: Annotated[list[Name], LISTED] = field(default_factory=list)  # Untracked, and rightly absent.
