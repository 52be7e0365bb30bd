"""`--artifacts` with a zip or a tar, as other people's tools make them."""

import gzip
import io
import json
import random
import shutil
import stat
import subprocess
import sys
import tarfile
import zipfile

import pytest
from support import ROOT, contents, counterproof, problems_of, reviewer, run, sha256, statuses_of

from counterproof.formats import archives
from counterproof.verification import verify
from counterproof.verification.checksums import check_checksums

KINDS = pytest.mark.parametrize("kind", ["zip", "tar.gz"])


def pack(path, members):
    """`members` are (name, bytes), or a ready entry of that kind of archive."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members:
                archive.writestr(name, data)
    else:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, data in members:
                entry = tarfile.TarInfo(name) if isinstance(name, str) else name
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return path


@pytest.fixture
def members(scores_bundle):
    return [(f"bundle/{name}", data) for name, data in contents(scores_bundle).items()]


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
@pytest.mark.parametrize("wrapped", [True, False])
@pytest.mark.slow
def test_an_archive_gives_the_checks_of_its_folder(occlusion_bundle, tmp_path, kind, wrapped):
    (occlusion_bundle / ".DS_Store").write_bytes(b"\0")
    place = (tmp_path, occlusion_bundle.name) if wrapped else (occlusion_bundle,)
    archive = shutil.make_archive(tmp_path / "paper", kind, *place)
    result = verify(archive)
    assert result.ok and statuses_of(result) == statuses_of(verify(occlusion_bundle))


@KINDS
@pytest.mark.slow
def test_it_is_opened_once_nothing_is_written_and_every_command_takes_it(members, scores_bundle, tmp_path, kind):
    archive = pack(tmp_path / f"b.{kind}", reversed(members))
    program = (
        "import atexit, runpy, sys; opened = []\n"
        "sys.addaudithook(lambda event, given: event == 'open' and opened.append(given))\n"
        "atexit.register(lambda: print([(str(p), f & 3) for p, _, f in opened if f & 3 or 'b.' in str(p)[-9:-3]]))\n"
        "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    done = run(sys.executable, "-BIS", "-c", program, ROOT / "reviewer_verify.py", "--artifacts", archive)
    opened = [entry for entry in eval(done.stdout.splitlines()[-1]) if not entry[0].endswith("pyc")]
    assert done.returncode == 0 and opened == [(str(archive), 0)]
    assert reviewer("checksums", archive).returncode == 0
    assert "not a known release" in reviewer("release-identity", "--artifacts", archive).stdout
    exported = [
        counterproof("export", "--format", "csv", "--artifacts", each).stdout for each in (archive, scores_bundle)
    ]
    assert exported[0] == exported[1] != ""


@KINDS
def test_the_expected_digest_is_the_archives_or_its_manifests(members, tmp_path, kind):
    archive = pack(tmp_path / f"b.{kind}", members)
    for data, status in (
        (archive.read_bytes(), "passed"),
        (dict(members)["bundle/SHA256SUMS.txt"], "passed"),
        (b"", "failed"),
    ):
        assert statuses_of(verify(archive, expect_sha256=sha256(data)))["expected-digest"] == status


@KINDS
def test_changed_missing_and_unlisted_members_are_all_named(members, tmp_path, kind):
    files = dict(members) | {"bundle/note.txt": b"hello", "bundle/SHA256SUMS.txt.sig": b"not a signature"}
    files["bundle/bundle.json"] = files["bundle/bundle.json"].replace(b"\n", b"\r\n")
    del files["bundle/.gitattributes"]
    found = problems_of(verify(pack(tmp_path / f"b.{kind}", files.items())))
    for problem in ("note.txt: is unlisted", ".sig: is unlisted", "only in line endings", ".gitattributes: is missing"):
        assert problem in found


@KINDS
@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("bundle/../../evil", "leaves the root"),
        ("bundle\\..\\..\\evil", "leaves the root"),
        ("/etc/evil", "absolute path"),
        ("C:/evil", "absolute path"),
        ("bundle/bundle.json", "is repeated"),
        ("./bundle/BUNDLE.json", "is repeated"),
        ("bundle/studies", "is repeated"),
        ("bundle/bundle.json/inside", "also a file's"),
        ("bundle//bundle.json", "empty or '.' part"),
    ],
)
@pytest.mark.slow
def test_an_unsafe_or_repeated_name_is_refused(members, tmp_path, kind, name, cause):
    result = verify(pack(tmp_path / f"b.{kind}", [*members, (name, b"{}")]))
    assert not result.ok and cause in problems_of(result)


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, "zip"])
def test_a_link_is_refused(members, tmp_path, kind):
    if kind == "zip":
        entry = zipfile.ZipInfo("bundle/.DS_Store")
        entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    else:
        entry = tarfile.TarInfo("bundle/.DS_Store")
        entry.type, entry.linkname = kind, "bundle.json"
    archive = pack(tmp_path / ("b.zip" if kind == "zip" else "b.tar"), [*members, (entry, b"")])
    assert "is a link or a special file" in problems_of(verify(archive))


@pytest.mark.parametrize("gap", [b"\0" * 1024, b"x" * 512])
def test_members_that_only_another_tar_would_find_are_refused(members, tmp_path, gap):
    honest = pack(tmp_path / "honest.tar", members).read_bytes().rstrip(b"\0")
    hidden = pack(tmp_path / "hidden.tar", [("bundle/bundle.json", b"{}")]).read_bytes()
    (tmp_path / "b.tar.gz").write_bytes(gzip.compress(honest + b"\0" * (-len(honest) % 512) + gap + hidden))
    assert "after its last readable member" in problems_of(verify(tmp_path / "b.tar.gz"))


@KINDS
@pytest.mark.slow
def test_a_damaged_archive_never_passes_for_the_published_one_and_never_crashes(members, tmp_path, kind):
    archive, rng = pack(tmp_path / f"b.{kind}", members), random.Random(0)
    whole = archive.read_bytes()
    for end in (0, 3, 100, len(whole) // 2, len(whole) - 5):
        archive.write_bytes(whole[:end])
        assert not verify(archive).ok
    for at in [*rng.sample(range(len(whole)), 20), *rng.sample(range(len(whole) - 500, len(whole)), 40)]:
        archive.write_bytes(whole[:at] + bytes([whole[at] ^ rng.randrange(1, 256)]) + whole[at + 1 :])
        assert not verify(archive, expect_sha256=sha256(whole)).ok


@pytest.mark.parametrize("block_bytes", [7, 2**18])
def test_a_tar_may_be_several_gzip_streams_but_nothing_else_may_follow(members, tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(archives, "_STORED_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(archives, "CHUNK_BYTES", 300)
    whole, path = pack(tmp_path / "b.tar", members).read_bytes(), tmp_path / "b.tar.gz"
    sound = gzip.compress(whole[:700]) + bytes(9) + gzip.compress(b"") + gzip.compress(whole[700:])
    wrong_checksum = sound[:-8] + bytes([sound[-8] ^ 1]) + sound[-7:]
    for data in (sound, sound + bytes(20)):
        path.write_bytes(data)
        assert check_checksums(path).status == "passed" and archives.Archive(path).sha256 == sha256(data)
    for data in (sound + b"x", sound + b"\0more", sound[:-1], wrong_checksum, gzip.compress(whole[:700])):
        path.write_bytes(data)
        assert "is damaged or cut short" in str(*check_checksums(path).problems)


@KINDS
def test_an_archive_that_expands_without_end_is_refused(members, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(archives, "FREE_EXPANSION_BYTES", 0)
    assert verify(pack(tmp_path / f"b.{kind}", members)).ok
    assert "expands to over" in problems_of(
        verify(pack(tmp_path / f"b.{kind}", [*members, ("bundle/x", bytes(2**24))]))
    )


def test_what_a_mac_or_powershell_adds_to_a_zip_does_not_matter(members, tmp_path):
    resource_fork = ("__MACOSX/bundle/._bundle.json", b"\0\x05\x16\x07 fork")
    assert verify(
        pack(tmp_path / "b.zip", [*((name.replace("/", "\\"), data) for name, data in members), resource_fork])
    ).ok


@pytest.mark.skipif(not shutil.which("tar"), reason="tar is not installed")
@pytest.mark.slow
def test_a_spinefairbench_release_verifies_from_gnu_tars_archive(pristine_release, tmp_path, monkeypatch):
    subprocess.run(["tar", "czf", tmp_path / "r.tar.gz", "-C", pristine_release, "."], check=True)
    monkeypatch.setattr(archives, "_HELD_UNCOMPRESSED", 10_000)
    result = verify(tmp_path / "r.tar.gz")
    assert result.ok and statuses_of(result) == statuses_of(verify(pristine_release))
    assert json.loads(reviewer("dataset", "--artifacts", tmp_path / "r.tar.gz", "--json").stdout)["ok"]


@pytest.mark.parametrize(("offset", "value"), [(6, 255), (8, 0x20), (8, 0x40)])
def test_a_zip_with_a_damaged_version_or_flag_is_named(members, tmp_path, offset, value):
    data = bytearray((path := pack(tmp_path / "a.zip", members)).read_bytes())
    data[data.rindex(b"PK\x01\x02") + offset] = value
    path.write_bytes(data)
    assert "is damaged" in problems_of(verify(path))


@KINDS
def test_clutter_that_the_manifest_lists_is_checked(tmp_path, kind):
    manifest = ("top/SHA256SUMS.txt", sha256(b"\0Bud1").encode() + b"  .DS_Store\n")
    for content, status in [(b"\0Bud1", "passed"), (b"\0Bud2", "failed")]:
        path = pack(tmp_path / f"a.{kind}", [manifest, ("top/.DS_Store", content), (".DS_Store", b"\0Bud1")])
        assert check_checksums(path).status == status
