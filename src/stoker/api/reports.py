"""Reports as files."""

# Near the start of each. By it a client knows a file that a newer report may replace.
REPORT_MARK = '<meta name="generator" content="Stoker">'
