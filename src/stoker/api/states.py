"""Apart from the answers' types, which load pydantic, since a client needs it too."""

# Of a run, a sweep or a job: it goes on with nobody's help.
ACTIVE = ("queued", "running")
