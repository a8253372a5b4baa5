"""What a user asks for. Form, YAML, overrides and Python all build these models and get the same errors."""
