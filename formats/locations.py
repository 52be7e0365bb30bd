"""What ships with the kit. An installed copy has the same relative paths as a checkout."""

from pathlib import Path

PACKAGE_ROOT = Path(__file__).resolve().parent.parent
SHIPPED_BUNDLE = PACKAGE_ROOT / "artifacts"
PROMPTS = PACKAGE_ROOT / "prompts"
RELEASE_MANIFEST = PACKAGE_ROOT / "release_manifest.json"
EXAMPLE_SUBMISSION = PACKAGE_ROOT / "examples" / "smolvlm-500m.json"
