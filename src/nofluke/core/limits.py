"""Limits on input, set above real use. docs/reference/limits.md lists them for users."""

MB = 2**20

YAML_CHARS = 8 * MB
JSON_CHARS = 256 * MB  # A document that is read whole, and one line of a streamed file.
STREAM_CHARS = 4096 * MB  # CSV and JSONL, after gzip.
GZIP_RATIO = 300  # Unzipped size to zipped size. A file of identical rows reaches about this.
GZIP_FREE_BYTES = 32 * MB  # A file that unzips to less than this may have any ratio.
XLSX_BYTES = 512 * MB  # After unzipping.
XLSX_CELLS = 50_000_000
YAML_VALUES = 2_000_000  # After aliases are expanded.
NESTING = 100
CASES = 1_000_000
CLASSES = 1_000
LABEL_CHARS = 200  # Of a class.
TRIALS = 100_000  # For one case.
RUN_TRIALS = 20_000_000  # For all the cases of a run.
TURNS = 1_000  # Of a conversation with a simulated user.
CONCURRENCY = 5_000
TRACE_CHARS = 32 * MB
CAPTURED_BYTES = 64 * MB  # The request or the reply of one captured model call.
RECORDED_REPLY_CHARS = 32 * MB  # Of the model calls of one trial.
RECORDED_REQUEST_CHARS = 2 * MB  # Likewise, counting each message once.
REGEX_SECONDS = 2.0
FIXTURE_SECONDS = 600.0
BUILD_SECONDS = 1800.0  # For `checkout.build`.
BISECT_COMMITS = 100_000
