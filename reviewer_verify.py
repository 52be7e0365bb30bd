#!/usr/bin/env python3
"""Check a release with nothing installed: python3 reviewer_verify.py [--help]"""

import importlib
import os
import sys
import types

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("Counterproof needs Python 3.11 or later. Run this file with a newer python3.")

# This folder is the package, whatever else is installed. Spawned workers run these lines too.
package = types.ModuleType("counterproof")
package.__path__ = [os.path.dirname(os.path.realpath(__file__))]
sys.modules["counterproof"] = package

if __name__ == "__main__":
    sys.exit(importlib.import_module("counterproof.verification.command_line").main())
