"""Pretrained text models."""

import os

from stoker.datasets.text.extra import require_text_extra

# Before any module here would fail to import it.
require_text_extra()

# The hub's library reads this when it is first imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# Transformers would fetch kernels from the hub and run them unasked. They are remote code too, and of no fixed version.
os.environ.setdefault("USE_HUB_KERNELS", "NO")
