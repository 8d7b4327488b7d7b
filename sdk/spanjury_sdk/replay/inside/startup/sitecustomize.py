"""Any Python that a replay or its code starts finds this on its path. If it has the SDK, its tools are served."""

import os
import sys
import traceback
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path

if find_spec("spanjury_sdk"):
    try:
        from spanjury_sdk.replay.inside import hooks

        hooks.join()
    except Exception:  # noqa: BLE001
        # Python would only warn, and go on to run the tools.
        traceback.print_exc()
        os._exit(126)

_hidden = PathFinder.find_spec(__name__, [each for each in sys.path if Path(each) != Path(__file__).parent])
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(module_from_spec(_hidden))
