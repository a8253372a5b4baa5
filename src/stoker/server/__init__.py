"""The HTTP API and the page. A route checks its input, calls one function and returns an `api` shape."""
