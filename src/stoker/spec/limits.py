"""What a submission may carry besides its spec. The client and the server hold it to the same."""

MAX_CODE_BYTES = 100 * 2**20
MAX_CODE_FILES = 10_000
# The only variables of the submitter's that are kept. Any other might be a secret.
SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX")
