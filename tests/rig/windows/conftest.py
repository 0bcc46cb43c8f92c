"""These tests need Windows. On Linux, `.ci/windows` runs them under Wine."""

import sys

collect_ignore_glob = [] if sys.platform == "win32" else ["*.py"]
