# They need environments of their own, which `make test-frameworks` makes.
collect_ignore = ["frameworks"]
