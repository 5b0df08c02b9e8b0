"""The checks. Each class is a YAML key in CamelCase: `not_contains` is NotContains."""

from nofluke.checks.base import negated as _negated
from nofluke.checks.budget import MaxCost, MaxSeconds, MaxSteps, MaxTokens
from nofluke.checks.code import CheckContext, Python
from nofluke.checks.folder import Command, FileExists
from nofluke.checks.human import Human
from nofluke.checks.judge.check import Judge
from nofluke.checks.logic import AllOf, AnyOf
from nofluke.checks.number import Number
from nofluke.checks.similarity import Similar
from nofluke.checks.structure import IsJson, Matches, Schema
from nofluke.checks.text import Contains, ContainsAny, Equals, MaxLength, MinLength, OneOf, Regex
from nofluke.checks.tools import Called, CalledBefore, CalledInOrder, Calls, NoToolErrors

NotAllOf = _negated(AllOf)
NotAnyOf = _negated(AnyOf)
NotCalled = _negated(Called)
NotCalledBefore = _negated(CalledBefore)
NotCalledInOrder = _negated(CalledInOrder)
NotCalls = _negated(Calls)
NotCommand = _negated(Command)
NotContains = _negated(Contains)
NotContainsAny = _negated(ContainsAny)
NotEquals = _negated(Equals)
NotFileExists = _negated(FileExists)
NotHuman = _negated(Human)
NotIsJson = _negated(IsJson)
NotJudge = _negated(Judge)
NotMatches = _negated(Matches)
NotMaxCost = _negated(MaxCost)
NotMaxLength = _negated(MaxLength)
NotMaxSeconds = _negated(MaxSeconds)
NotMaxSteps = _negated(MaxSteps)
NotMaxTokens = _negated(MaxTokens)
NotMinLength = _negated(MinLength)
NotNoToolErrors = _negated(NoToolErrors)
NotNumber = _negated(Number)
NotOneOf = _negated(OneOf)
NotPython = _negated(Python)
NotRegex = _negated(Regex)
NotSchema = _negated(Schema)
NotSimilar = _negated(Similar)

__all__ = [
    "AllOf",
    "AnyOf",
    "Called",
    "CalledBefore",
    "CalledInOrder",
    "Calls",
    "CheckContext",
    "Command",
    "Contains",
    "ContainsAny",
    "Equals",
    "FileExists",
    "Human",
    "IsJson",
    "Judge",
    "Matches",
    "MaxCost",
    "MaxLength",
    "MaxSeconds",
    "MaxSteps",
    "MaxTokens",
    "MinLength",
    "NoToolErrors",
    "NotAllOf",
    "NotAnyOf",
    "NotCalled",
    "NotCalledBefore",
    "NotCalledInOrder",
    "NotCalls",
    "NotCommand",
    "NotContains",
    "NotContainsAny",
    "NotEquals",
    "NotFileExists",
    "NotHuman",
    "NotIsJson",
    "NotJudge",
    "NotMatches",
    "NotMaxCost",
    "NotMaxLength",
    "NotMaxSeconds",
    "NotMaxSteps",
    "NotMaxTokens",
    "NotMinLength",
    "NotNoToolErrors",
    "NotNumber",
    "NotOneOf",
    "NotPython",
    "NotRegex",
    "NotSchema",
    "NotSimilar",
    "Number",
    "OneOf",
    "Python",
    "Regex",
    "Schema",
    "Similar",
]
