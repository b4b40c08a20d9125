"""The one place that imports onnxruntime, which is an optional dependency."""

import os
from types import ModuleType

from audiofx.errors import import_extra


def import_onnxruntime() -> ModuleType:
    """Return onnxruntime, with its telemetry off. Raises UsageError if it is not installed."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra("onnxruntime", "onnxruntime")
