"""What a submission may carry. The client and the server hold it to the same."""

MAX_CODE_BYTES = 100 * 2**20
MAX_CODE_FILES = 10_000
# The submitter's variables that say where programs and packages are.
SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX")

MAX_SPEC_BYTES = 2**20
MAX_SPEC_VALUES = 20_000
MAX_SPEC_DEPTH = 32
MAX_TAGS = 100

MAX_UPLOAD_BYTES = 2**40
MAX_UPLOAD_FILES = 10_000_000
# Of one request of an upload, before the archive's own headers. A broken connection costs no more than this.
UPLOAD_PART_BYTES = 8 * 2**20
# The header that says where in a large file a chunk of it belongs.
UPLOAD_OFFSET = "STOKER.offset"
# The keys that `stoker shell` takes.
SHELL_KEYS = ("resources", "time_limit", "name", "project", "tags", "priority", "after", "stop_grace")
