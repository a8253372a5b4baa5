"""A certificate's fingerprint, which travels as plain hexadecimal."""


def spaced(fingerprint: str) -> str:
    """As browsers show it, and so as people are asked to compare it."""
    return bytes.fromhex(fingerprint).hex(":").upper()
