"""Learning from text needs packages that a plain install lacks."""

from importlib.util import find_spec

from stoker.runtime.errors import StokerError


def require_text_extra() -> None:
    """Loads neither package, so the server may ask too."""
    if not all(map(find_spec, ("transformers", "peft"))):
        raise StokerError("Learning from text needs the text extra on Stoker's server: pip install 'stoker[text]'")
