"""Finding the last number in a text, and reading it whole or not at all."""

import math
import re
from dataclasses import dataclass
from decimal import Context, Decimal, DecimalException, localcontext
from functools import cache

from nofluke.checks.notation import plain_notation

ARITHMETIC = Context(prec=400)

_NEAR = 60  # How many characters before and after a number are searched for signs of a larger expression.
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "lakh": 10**5,
    "crore": 10**7,
    **dict.fromkeys(["million", "millionen", "millones", "milhões", "milioni", "mio", "mln", "млн"], 10**6),
    **dict.fromkeys(["billion", "bn", "milliard", "milliarde", "milliarden", "mrd", "млрд"], 10**9),
    "trillion": 10**12,
    "tausend": 10**3,
    "тыс": 10**3,
}
_MONEY_SCALES = {"k": 10**3, "m": 10**6, "mm": 10**6, "mn": 10**6, "b": 10**9, "t": 10**12}
_MYRIADS = (
    {"百": 100, "千": 1000, "천": 1000} | dict.fromkeys("万萬만", 10**4) | dict.fromkeys("亿億억", 10**8)
)

_MONEY = (
    r"(?:[$€£¥₹₩]|(?:USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|MXN|RM|Rp|kr|Rs\.?)[ ]?)"
)
_LETTER = r"A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0400-\u04ff"
_DIGITS = rf"""
    (?: (?: [1-9]\d{{0,2}} (?:[ ]\d{{3}}(?!\d))++ | \d++ ) (?:[.,'_]\d++)*+ | (?<![\w.]) \.\d++ )
    (?: [eE][-+]?\d{{1,3}} (?![\d{_LETTER}]) )?
"""
_SMALL = r"\d{1,30}+ (?:[.,]\d{1,30}+)?+"
_EXPONENT = rf"[ ]?\^[ ]? (?: [{{(] [ ]?[-+]?{_SMALL}[ ]? [}})] | [-+]?{_SMALL} )"
_ROOT = rf"√[ ]? (?: [{{(] {_SMALL} [}})] | {_SMALL} )"
_TERM = rf"(?> {_DIGITS} (?:{_EXPONENT})? (?:[ ]?(?:{_ROOT}|π))? | {_ROOT} | [π∞] )"
_MYRIAD = rf"(?:[{''.join(_MYRIADS)}](?![克米瓦卡焦帕分]))"  # 3千克 is three kilograms.

# Digits that a reader would not take for a number of the text's own.
_NOT_A_NUMBER = rf"""
    https?://\S++
  | 【[^【】\n]{{0,60}}†[^【】\n]{{0,60}}】 | \[\^\d{{1,3}}\]
  | (?: (?<=[^\s:=\[]) (?<!\bis) (?<!\bare) (?<!\bwas) (?<!\bbe) (?<![Aa]nswer) [ ]?
      | (?<=\n) (?=\[\d{{1,3}}\]:?[ ]\w) )
    (?: \[ \d{{1,3}} (?:[,-][ ]?\d{{1,3}}){{0,9}} \] )++                               # A citation.
  | (?<![{_LETTER}\\]) (?: [{_LETTER}]{{2,}}+ | [msghKL] ) {_EXPONENT}                 # A unit's power.
  | (?<=[{_LETTER}][.,]) \^\{{\d{{1,3}}\}}                                             # A footnote.
  | (?<=\d) [cdkm]?m[23] (?![\d{_LETTER}])
  | (?<![\d{_LETTER}\\]) (?!{_MONEY}\d) (?!(?:sqrt|log|ln|sin|cos|tan)_?\d)            # A name, such as CO2.
    (?: [{_LETTER}]++ (?: _?\d | _\{{\d{{1,9}}\}} ) | [A-Z]++ -\d ) [\d{_LETTER}]*+ (?:[-.]\d++)*+
"""
_NUMBER = rf"""
    (?P<other> {_NOT_A_NUMBER} )
  | (?P<minus> (?<![\d{_LETTER})\]}}%°π-]) - | (?<==[ ])-[ ] | \b(?i:minus|negative)[ ] | [负負] | マイナス )?
    (?P<money> {_MONEY} )?
    (?: (?P<myriads> (?: {_DIGITS} [ ]?{_MYRIAD}{{1,2}}+ )++ (?:\d{{4}}(?!\d))? )
      | (?: (?P<whole> \d{{1,30}}+ ) (?: [ ] | (?=\\) ) (?= (?:\\frac\{{)? \d{{1,3}} (?:/|\}}\{{) \d ) )?
        (?: \\frac[ ]?\{{[ ]? (?P<top> -?{_TERM} ) [ ]?\}}[ ]?\{{[ ]? (?P<bottom> -?{_TERM} ) [ ]?\}}
          | (?P<term> {_TERM} ) (?: [ ]?/[ ]? (?P<divisor> {_TERM} ) )?
        )
        (?: [ ]?[*xX][ ]?10 (?P<magnitude> {_EXPONENT} ) )?
        (?P<scale> (?: [ ]? (?i: {"|".join(_SCALES)} ) s?\b ){{1,2}}
                 | (?i: {"|".join(_MONEY_SCALES)} )\b | [ ][kMB]\b | (?(money)[ ][Km]\b|(?!)) )?
    )
"""

# Text before or after a number that makes it part of a sum, a date, a ratio or the like.
_OPERAND = r"(?: [\d)}π%°] | (?<![\w']) [a-z] | \d[a-z] )"
_JOINED_BEFORE = rf"""(?:
        {_OPERAND} [ ]? [-+*÷] [ ]? \(? | [/^√±∛∜] [ ]? [(\[]? | [^\W_]_ | [a-z]\(
      | \d [.,:'] | \d[ ]:[ ] | \d[ ]?[xX][ ]? | \d[{_LETTER}]{{1,9}} | [a-z]- | \.\d{{3}}[ ] | \d°[ ]?
      | \d [ ] (?: out[ ]of | of | in | per | over | plus | times | (?:divided|multiplied)[ ]by | choose ) [ ]
      | \d\.\. | [(\[] (?: -?\d[\d./]* ,[ ] )+
      | \d [ ]? (?: {_MYRIAD} | 分之 | 分の | [点點時时] ) | \d [ ]? (?: {"|".join(_SCALES)} ) [ ] (?:and[ ])?
      | \b (?: root[ ]of | power[ ]of | sqrt | log(?:_?\{{?\d+\}}?)? | ln | sin | cos | tan | p?mod )
        [ ]? [({{]?
      | (?: \\[A-Za-z]+ | [}}\]^_√] ) \{{ [^{{}}]* | [√^]\( [^()]*
    ) \Z
"""
_JOINED_AFTER = rf"""
        [ ]? (?: [\^√π±÷∞] | \\(?:frac|over|bar|dot|log|ln|sin|cos|tan|theta|alpha|beta) ) | [₀-₉]
      | _\{{ | \.\\ | \.\( | \}}\{{ | \)[ ]?[\^/] | [{"".join(_MYRIADS)}]{{3}} | 兆
      | [ ]?[+*/][ ]? (?: [(\\] | [a-ce-fi-knp-ru-z]\b ) | [ ]?-[ ]?[nxyz](?![\w-])
      | [einyz] \b | x (?![ ]?[{_LETTER}])
      | [ ] (?: squared | cubed | factorial | and[ ]a[ ](?:half|third|quarter) ) \b
      | [ ] (?: thousand | hundred | ten ) ths? \b
      | [ ]? (?: [十백조] | (?i: mill?e?|mila|tsd|grand|lacs?|cr|quadrillion ) \b
               | (?i: mil(?:l|j|i|lj)[oó] | miljard | miliard | bill[oó]n )
               | тысяч | милли[оа] | ألف | آلاف | مليون | مليار | लाख | करोड | हज\u093c?ार )
"""
# A measure in two units, such as 2 hours 30 minutes.
_LARGER_UNIT = re.compile(
    r"\d ?(?:h|hrs?|hours?|min|minutes?|ft|feet|foot|'|lbs?|pounds?|dollars?),? (?:and )?\Z"
)
_SMALLER_UNIT = re.compile(
    r" ?(?:(?:m|mins?|minutes?|s|secs?|seconds?|in|inch|inches|oz|ounces?|cents?)\b|\")"
)
_RANGE_START = re.compile(r"(?<![\d.,/^-])(?<![\d)] [-+*/] )(\d[\d,]*(?:\.\d+)?)%?-\Z")
_GROUPED = re.compile(
    r"(?P<whole>\d*|[1-9]\d{0,2}(?P<mark>[ ,.'_])(?:\d\d,)*\d{3}(?:(?P=mark)\d{3})*)"
    r"(?:(?!(?P=mark))[.,](?P<decimals>\d+))?"
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile a long pattern on first use, so that a suite with no `number` check starts as quickly."""
    return re.compile(pattern, re.VERBOSE)


@dataclass(frozen=True, slots=True)
class Reading:
    """A number as it is written, and its value. The value is None if it cannot be read with certainty."""

    written: str
    value: Decimal | None
    is_all: bool  # The text holds nothing else.


def last_number(text: str) -> Reading | None:
    """Read the last number in the text, or return None if it has none."""
    text = plain_notation(text)
    match = None
    for found in _compiled(_NUMBER).finditer(text):
        if not found["other"]:
            match = found
    if match is None:
        return None
    before, after = text[max(0, match.start() - _NEAR) : match.start()], text[match.end() :][:_NEAR]
    try:
        with localcontext(ARITHMETIC):
            value = _value(match)
        if not _is_in_doubt(match, value, before, after):
            return Reading(match[0], value, match[0] == text.strip())
    except (ValueError, DecimalException):
        pass
    context = before[-24:].rpartition("\n")[2] + match[0] + after[:16].partition("\n")[0]
    return Reading(context.strip(), None, False)


def _is_in_doubt(match: re.Match[str], value: Decimal, before: str, after: str) -> bool:
    """Tell whether the match is a piece of something larger, such as a sum or a date, or has two readings."""
    written = match[0]
    if _compiled(_JOINED_AFTER).match(after) or (_LARGER_UNIT.search(before) and _SMALLER_UNIT.match(after)):
        return True
    if start := _RANGE_START.search(before):  # Each end of 3-5 is a number, but 10-5 may be a difference.
        return bool(re.match(r"0\d", written) or match["divisor"]) or _decimal(start[1]) >= value
    return bool(
        _compiled(_JOINED_BEFORE).search(before)
        or (match["minus"] and re.search(rf"{_OPERAND}[ ]\Z", before, re.VERBOSE))
        or (re.match(r"\d{3}(?!\d)", written) and re.search(r"\d\u3001\Z", before))
        or (re.match(r"0\d", written) and re.search(r"\d,? \Z", before))
        or (re.fullmatch(r"-?\d+,\d+", written) and before.endswith(("(", "[", "{")) and value % 1)  # A pair.
        or (re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", written) and re.match(r" ?(?:€|EUR|Euro)", after))
    )


def _value(match: re.Match[str]) -> Decimal:
    if match["myriads"]:
        value = _myriads(match["myriads"])
    else:
        value = _term(match["top"] or match["term"])
        if bottom := match["bottom"] or match["divisor"]:
            divisor = _term(bottom)
            if match["whole"] and value >= divisor:
                raise ValueError
            value = (Decimal(match["whole"] or 0) * divisor + value) / divisor
    if match["magnitude"]:
        value *= 10 ** _inner(match["magnitude"])
    for word in (match["scale"] or "").split():
        value *= _scale(word, is_money=bool(match["money"]))
    if not value.is_finite():
        raise ValueError
    return value.copy_negate() if match["minus"] else value


def _scale(word: str, *, is_money: bool) -> int:
    key = word.lower()
    if key not in _MONEY_SCALES:
        if scale := _SCALES.get(key) or _SCALES.get(key.removesuffix("s")):
            return scale
    elif is_money or word == "k":
        return _MONEY_SCALES[key]
    elif word in ("m", "mm", "t"):
        return 1  # Metres and tonnes.
    raise ValueError  # 300K may be kelvins, and 5B bytes.


def _myriads(written: str) -> Decimal:
    """Read a number such as 1億2000万, in which each sign multiplies the smaller ones before it."""
    parts: list[Decimal] = []
    for digits, signs in re.findall(rf"(\.?\d[\d.,' _]*)({_MYRIAD}*)", written):
        part = _decimal(digits.strip())
        for sign in signs:
            while parts and parts[-1] < _MYRIADS[sign]:
                part += parts.pop()
            part *= _MYRIADS[sign]
        parts.append(part)
    return sum(parts, Decimal(0))


def _term(written: str) -> Decimal:
    if written.startswith("-"):
        return _term(written[1:]).copy_negate()
    rest, is_root, radicand = written.removesuffix("π").partition("√")
    base, is_power, exponent = rest.partition("^")
    value = _decimal(base.strip()) if base else Decimal(1)
    if is_power:
        value **= _inner(exponent)
    if is_root:
        value *= _inner(radicand).sqrt()
    return value * Decimal(math.pi) if written.endswith("π") else value


def _inner(written: str) -> Decimal:
    """Read an exponent, or what stands under a root."""
    digits = written.strip(" ^{}()+")
    return -_decimal(digits[1:]) if digits.startswith("-") else _decimal(digits)


def _decimal(written: str) -> Decimal:
    """Read grouped digits. A lone point is a decimal mark, and so is a comma that cannot be grouping."""
    digits, _, exponent = written.lower().partition("e")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        digits = digits.replace(",", "")
    if (match := _GROUPED.fullmatch(digits)) is None:
        raise ValueError
    whole = re.sub(r"\D", "", match["whole"]) + (f".{match['decimals']}" if match["decimals"] else "")
    return Decimal(f"{whole}e{exponent or 0}")
