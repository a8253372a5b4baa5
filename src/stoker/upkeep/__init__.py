"""Looking after a home folder from the outside, whether its server is up or not."""
