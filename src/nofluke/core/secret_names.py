"""Whether a value is a secret, judging by the name that it has and by what it looks like."""

import re
from enum import Enum, auto
from functools import lru_cache

SHORTEST = 6  # Blanking a shorter value everywhere, such as a port or "true", would garble ordinary text.


class Kind(Enum):
    """What a name says about its value."""

    PASSWORD = auto()  # DB_PASSWORD: people choose these, so any value may be one.
    KEY = auto()  # api_key: a secret, unless the value is a short word.
    COOKIES = auto()
    SIGNATURE = auto()  # A secret in a setting or a URL. In a trace it may be a model's or a function's.
    UNSURE = auto()  # LOOKUP_KEY: a secret only if the value looks random.


class Source(Enum):
    """Where a value was found, which says how much to trust its name."""

    SETTING = auto()  # In the environment, or in the settings of an agent or a check.
    FIELD = auto()  # In JSON data, in quotes, in a query or in a header.
    PROSE = auto()  # After `name:` or `name=` in other text, which may be a sentence or code.


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PASSWORD_ENDINGS = ("password", "passwd", "passphrase")
_KEY_ENDINGS = ("apikey", "secretkey", "accesskey", "privatekey", "secret", "token", "credential", "jwt")
_BEFORE_PASS = _words(
    "db database admin root user login smtp mail email imap ftp sftp ssh ldap proxy auth app key keystore "
    "pg postgres mysql mariadb mongo mongodb redis rabbitmq elastic default"
)
_BEFORE_SECRET_KEY = _words(
    "api secret access private signing encryption master auth license licence subscription account admin "
    "app application client consumer service role openai anthropic azure aws gemini openrouter stripe"
)
_BEFORE_ORDINARY = {
    "key": _words(
        "partition sort foreign range hash row cache idempotency routing object s3 shard group index "
        "public publishable issue project feature flag experiment translation order join dedup unique"
    ),
    "token": _words(
        "page next prev previous pagination continuation cursor sync delta resume idempotency cancellation "
        "max min per first last eos bos pad unk mask sep cls stop start end special"
    ),
    "pass": _words("boarding first second last single multi must should day season bus"),
}
# After the word for a secret: these name one of several secrets, and those name a fact about one.
_WHICH_ONE = _words("prod production live staging dev test local old new backup primary secondary value base")
_ABOUT_IT = _words(
    "file path dir folder url uri endpoint host port sock name names id ids arn ref type kind mode header "
    "field column prefix format length size count limit budget usage ttl timeout expiry expires at env var "
    "hint policy enabled required model encoding version algorithm vault address symbol fingerprint"
)
STAND_INS = _words(
    "password passwd secret changeme change-me example default postgres postgresql mysql redis root admin "
    "guest user test testing dummy dummy-key test-key fake-key placeholder ollama lm-studio local localhost "
    "empty none null true false yes no on off enabled disabled required optional missing invalid incorrect "
    "expired unknown unused not-needed not_needed not-required no-key redacted hidden string str rehearsal "
    "undefined bearer basic pass access_token refresh_token client_credentials"
)

# These are compiled when first needed, by `re` itself, to keep start-up quick.
_NAME_WORD = r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*"
_PLACEHOLDER = (
    r"(?is)\$\{.*|\$[a-z_]+(?:\.[\w.]+)?|\{+ ?[\w.]* ?\}*|<.*>|\[(?:sec.*|[a-z]+\]?)|%s|%\(\w+\)s"
    r"|0\.\d+|(?:\w{2,4}-)?[*x.•…-]*|(?:sk-)?your[ _-].*"
)
_LOCATION = (
    r"(?:~|\.{1,2})/|/(?:[a-z][a-z0-9._-]{2,}|Users|Library|Volumes)(?:/|$)|[A-Za-z]:\\|[a-z][a-z0-9+.-]*://"
    r"|[\w./-]+\.(?:json|pem|key|txt|ya?ml|p12|pdf|csv|png|jpe?g)$"
)
# As in `api_key=os.environ["KEY"]` and `token: AccessTokenT`.
_CODE = r"[\w.]*[(\[{]|[A-Za-z_.]*(?:Key|Token|Auth)[A-Za-z]*$"
_PLAIN_WORD = r"(?:[A-Z]{1,20}|[A-Za-z][a-z]{0,19}(?:[A-Z][a-z]{1,19}){0,5})\d{0,2}|\d{0,5}"
_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_LOOKED_AT = 200  # Characters of a value. More would tell nothing new, and cost time.


def kind_of(name: str) -> Kind | None:
    """Return what a variable, option, header or field of this name holds, or None if it is no secret."""
    return _kind_of(name) if len(name) <= 100 else None


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> Kind | None:
    words = [word.lower() for word in re.findall(_NAME_WORD, name)]
    for position in reversed(range(len(words))):
        word, after = words[position].rstrip("0123456789"), words[position + 1 :]
        if (kind := _kind_of_word(word, words[position - 1] if position else "")) is None:
            continue
        if _WHICH_ONE.issuperset(after):
            return kind
        if _ABOUT_IT.isdisjoint(after) and (kind in (Kind.PASSWORD, Kind.KEY) or word == "key"):
            return Kind.UNSURE
        return None
    return None


def _kind_of_word(word: str, before: str) -> Kind | None:
    if word == "tokens" and before not in ("api", "access", "auth", "bearer"):
        return None  # A count, such as input_tokens.
    if word not in ("pass", "dbpass", "pgpass"):
        word = word.removesuffix("s")
    if before in _BEFORE_ORDINARY.get(word, ()) or word in ("nexttoken", "pagetoken"):
        return None
    if word.endswith(_PASSWORD_ENDINGS) or word in ("pwd", "dbpass", "pgpass"):
        return Kind.PASSWORD
    if word == "pass":
        return Kind.PASSWORD if before in _BEFORE_PASS else Kind.KEY
    if word == "key":
        return Kind.KEY if before in _BEFORE_SECRET_KEY else Kind.UNSURE
    if word.endswith(_KEY_ENDINGS) or word == "authorization":
        return Kind.KEY
    if word == "cookie":
        return Kind.COOKIES
    if word in ("signature", "sig"):
        return Kind.SIGNATURE
    if word == "auth" or (before and word in ("pat", "pw")):
        return Kind.UNSURE
    return Kind.UNSURE if word.endswith("key") and word not in ("monkey", "hotkey", "turkey") else None


def is_secret(kind: Kind, value: str, source: Source) -> bool:
    """Return whether `value`, whose name is of this kind, is a secret."""
    value = value[:_LOOKED_AT]
    if is_stand_in(value) or is_ordinary(kind, value):
        return False
    if kind is Kind.PASSWORD and source is not Source.PROSE:
        return True
    if len(value) < SHORTEST or re.search(r"\s", value):
        return False
    if source is Source.PROSE and (not value.isascii() or re.match(_CODE, value)):
        return False
    has_digit = re.search(r"\d", value) is not None
    if kind is Kind.PASSWORD:
        return has_digit or not is_words(value)
    if kind in (Kind.KEY, Kind.COOKIES):
        return _is_key(value, source, has_digit)
    if source is Source.SETTING:
        # Names of columns and queues have underscores and dots. A made-up key is more likely to have dashes.
        is_made_up = len(value) >= 16 and (value.count("-") > 1 or (value.isalpha() and value.islower()))
        return len(value) >= 12 and (is_made_up or not is_words(value) or "secret" in value.lower())
    return kind is Kind.UNSURE and looks_random(value)


def _is_key(value: str, source: Source, has_digit: bool) -> bool:
    if value.isdigit():
        return len(value) >= 10
    if not is_words(value) or value.startswith("sk-"):
        return True
    if source is Source.SETTING:
        return len(value) >= 10 or not value.isalpha()
    if source is Source.PROSE or re.fullmatch(r"[A-Z_]+_(?:KEY|TOKEN|SECRET)", value):
        return False  # The name of a variable.
    return has_digit or len(value) >= (16 if value.isalpha() else 12)


def is_ordinary(kind: Kind, value: str) -> bool:
    """Return whether `value` is plainly something else than its name suggests: a path, or a column's name."""
    is_a_name = kind is Kind.UNSURE and "_" in value and is_words(value) and "secret" not in value.lower()
    return is_a_name or re.match(_LOCATION, value) is not None


def is_stand_in(value: str) -> bool:
    """Return whether `value` only holds the place of a secret, as `changeme`, `${KEY}` and `***` do."""
    return value.lower() in STAND_INS or re.fullmatch(_PLACEHOLDER, value[:_LOOKED_AT]) is not None


def is_words(value: str) -> bool:
    """Return whether `value` is made of words and small numbers, as `customer_account_id` is."""
    return all(re.fullmatch(_PLAIN_WORD, piece) for piece in re.split(r"[\s_./:,#-]", value[:_LOOKED_AT]))


def looks_random(value: str) -> bool:
    """Return whether `value` looks like a generated key. A UUID does not, as it is nearly always an id."""
    value = value[:_LOOKED_AT]
    if len(value) < 16 or not re.fullmatch(r"[\w+/=.%-]+", value, re.A) or re.search(_UUID, value):
        return False
    return any(not run.isdigit() and not is_words(run) for run in re.findall(r"[A-Za-z0-9]{12,}", value))
