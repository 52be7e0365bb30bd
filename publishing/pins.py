"""Pin the shipped bundle and prompts in `release_manifest.json`. Maintainers run this with `make pins`."""

from dataclasses import replace

from ..formats import locations
from ..formats.files import read_bytes, sha256_hex, write_file
from ..formats.manifests import MANIFEST_FILE
from ..formats.releases import KnownReleases, read_releases
from ..formats.strict_json import dump_json


def current_pins() -> KnownReleases:
    known = read_releases(locations.RELEASE_MANIFEST)
    digest = sha256_hex(read_bytes(locations.SHIPPED_BUNDLE / MANIFEST_FILE))
    return replace(
        known,
        shipped=replace(known.shipped, files={MANIFEST_FILE: digest}),
        prompts={path.name: sha256_hex(read_bytes(path)) for path in sorted(locations.PROMPTS.glob("*.txt"))},
    )


if __name__ == "__main__":
    write_file(locations.RELEASE_MANIFEST, dump_json(current_pins().to_json()))
