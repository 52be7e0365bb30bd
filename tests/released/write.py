"""Store what this checkout writes, for later releases to open: python tests/released/write.py [FOLDER]

FOLDER is by default the release's number, beside this file. All the data is synthetic, and every model is a control.
A second run differs only in `release.zip` and `allowed_signers`, whose key is made and thrown away, and in how many
replies each interrupted run has saved.
"""

import contextlib
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from evaluation_tables import evaluated  # noqa: E402
from public_surface import ADDED, surface, write_listing  # noqa: E402

from counterproof import __version__  # noqa: E402
from counterproof.cli.commands import counterproof  # noqa: E402
from counterproof.generation import generate  # noqa: E402
from counterproof.generation.progress import Watcher  # noqa: E402
from counterproof.generation.training import TrainingPlan, train  # noqa: E402

READERS = '''"""Control readers of the synthetic films."""


def erratic(image, prompt):
    reports = "Pleural effusion.", "A mass.", "Effusion and a mass.", "Normal — rien à signaler."
    return reports[sum(image.tobytes()) % 7 % 4]


def blind(image, prompt):
    return "Pleural effusion and a mass."


def brightness(image):
    return {"Wide": sum(image.convert("L").tobytes()) / (255 * image.width * image.height)}
'''
TRAINING = {"backbone": "tiny-random-clip", "architecture": ["vlm"], "frozen": True, "changes": ["image_size=32"]}
# Each run is stored as an interruption left it, and the bundle holds what it came to when left alone.
RUNS = {
    "occlusion": {"images": "films", "model": "python:readers.py:erratic", "name": "Zoë's control"},
    "counterfactual": {"model": "control:noisy"},
}
EVALUATIONS = {
    "classification": {"kind": "classification", "runs": 2},
    "reports": {"kind": "reports"},
    "answers": {"kind": "answers", "conditions": ["baseline", "swapped"]},
    "scores": {"kind": "scores", "names": ["dice", "overlap"]},
    "hidden": {"kind": "classification", "names": ["Edema", "Mass", "Nodule"], "withhold": "truth"},
}
AUDIT = "audit --model python:readers.py:brightness --truth wide.csv --images classes --conditions baseline,swapped"
# The carried verifier would be five sixths of an archive, and no later release reads it.
without_verifier = patch("counterproof.publishing.release.writing.carried_verifier", lambda studies: {})


def command(line):
    assert not counterproof.main(shlex.split(line), standalone_mode=False), line


def write_text(name, text):
    Path(name).write_bytes(text.encode())


def draw(name, box):
    """Noise, with a white box."""
    image = Image.frombytes("L", (32, 32), bytes(random.Random(name).choices((60, 120), k=32 * 32)))
    image.paste(255, box)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image.save(name)


def write_inputs():
    boxes = ["Image Index,Finding Label,Bbox [x,y,w,h],,,"]
    for patient in range(4):
        draw(f"films/{(name := f'{patient:08}_000.png')}", (2, 15, 12, 25))
        boxes += [f"{name},Effusion,2,15,10,10"] + [f"{name},Mass,20,4,5,6"] * (patient % 2)
    write_text("boxes.csv", "\n".join(boxes) + "\n")
    write_text("readers.py", READERS)
    for number in range(20):
        draw(f"classes/{'ab'[number % 2]}/{number:02}.png", (4, 4, 6 + 14 * (number % 2), 20))


def write_studies():
    command("init occlusion --annotations boxes.csv --images films --name occlusion --output studies/occlusion")
    command("init counterfactual --phantoms --sources 3 --name counterfactual --output studies/counterfactual")
    command(
        "init spurious --images classes --kinds ring,dots --splits 1 --prevalences 0,100 --name spurious "
        "--output studies/spurious"
    )


def interrupt_halfway(done, total, *failures):
    if done >= total / 2:
        raise KeyboardInterrupt


def write_runs(scratch):
    for audit, options in RUNS.items():
        generate(f"studies/{audit}", output=scratch / audit, **options)
        with contextlib.suppress(KeyboardInterrupt):
            generate(f"studies/{audit}", output=f"runs/{audit}", progress=interrupt_halfway, **options)
    write_text("runs/options.json", json.dumps({**RUNS, "spurious": TRAINING}, indent=2) + "\n")

    def train_into(output, watcher):
        shared = {"images": Path("classes"), "device": "cpu", "feature_cache": scratch / "features"}
        train(TrainingPlan(Path("studies/spurious"), output, **shared, **TRAINING), watcher)

    train_into(scratch / "spurious", watcher := Watcher())
    watcher.progress = interrupt_halfway
    with contextlib.suppress(KeyboardInterrupt):
        train_into(Path("runs/spurious"), watcher)


def write_labelled_submission(scratch):
    """In the second version of the format, with made-up labels where a neural labeller's would be."""
    run = generate("studies/occlusion", images="films", model="python:readers.py:blind", output=scratch / "blind")
    shutil.copy(run, "submission.json")
    document = json.loads(run.read_bytes())
    for result in document["results"]:
        if "report" in result:
            result["labels"] = {"Pleural Effusion": "positive", "Lung Lesion": "uncertain"}
    document["model"]["name"] = "labelled control"
    document |= {"schema_version": "counterproof-submission-v2", "computed_by": {"labels": "synthetic labels"}}
    write_text(scratch / "labelled.json", json.dumps(document))
    return scratch / "labelled.json"


def write_scores_study(scratch):
    chance = random.Random(0)
    rows = [f"{m},é{i},s{i // 2},{chance.random():.3f}\n" for m in ("modèle A", "模型 B") for i in range(12)]
    write_text(scratch / "scores.csv", "model,item,source,précision\n" + "".join(rows))
    command(shlex.join(["freeze", "--scores", str(scratch / "scores.csv"), "--output", str(scratch / "scores")]))
    return scratch / "scores" / "studies" / "scores"


def write_bundles(scratch):
    scores, key = write_scores_study(scratch), scratch / "key"
    parts = (
        *("studies/occlusion", scratch / "occlusion", write_labelled_submission(scratch)),
        *("studies/counterfactual", scratch / "counterfactual", "studies/spurious", scratch / "spurious"),
        *(scores, *sorted(scores.glob("panel/*"))),
    )
    freeze = f"freeze {shlex.join(map(str, parts))} --bootstrap-iterations 200"
    command(f"{freeze} --output bundle")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key], check=True)
    write_text("allowed_signers", f"synthetic {key.with_suffix('.pub').read_text().strip()}\n")
    with without_verifier:
        command(f"{freeze} --sign {shlex.quote(str(key))} --title 'Synthetic audits' --output release.zip")
    command("score --submission submission.json --artifacts bundle --output score.json")


def write_evaluations():
    """A release of each kind that `evaluate` writes, with a newcomer's raw predictions and their score."""
    for name, options in EVALUATIONS.items():
        (folder := Path("evaluations", name)).mkdir(parents=True)
        with without_verifier:
            evaluated(folder, output=folder / "release.zip", **options)
        header, *rows = (folder / "predictions.csv").read_text().splitlines()
        own = [row.replace("poor", "newcomer", 1) for row in rows if row.startswith("poor,")]
        write_text(folder / "newcomer.csv", "\n".join([header, *own, ""]))
        (folder / "predictions.csv").unlink()
        truth = f"--truth {folder}/truth.csv" if name in ("reports", "hidden") else ""
        inputs = f"--submission {folder}/newcomer.csv --artifacts {folder}/release.zip {truth}"
        command(f"score {inputs} --output {folder}/score.json")


def write_audit():
    """A trial on some of the items, which the stored command goes on with."""
    rows = [f"{number},{'ab'[number % 2]}/{number:02}.png,p{number},{number % 2}\n" for number in range(20)]
    write_text("wide.csv", "item,image,source,Wide\n" + "".join(rows))
    write_text("audit.txt", f"{AUDIT} --bootstrap-iterations 200 --output audit\n")
    command(f"{Path('audit.txt').read_text()} --limit 12")
    Path("audit/report.html").unlink()


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name(__version__)
    if folder.exists():
        sys.exit(f"{folder}: already exists, and what a release wrote never changes. Name a new folder.")
    folder.mkdir(parents=True)
    os.chdir(folder)
    sys.dont_write_bytecode = True  # beside readers.py
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs()
        write_studies()
        write_runs(Path(scratch))
        write_bundles(Path(scratch))
        write_evaluations()
        write_audit()
    for lock in (*Path().rglob(".lock"), Path("audit/.finishing")):
        lock.unlink()
    write_listing(Path(ADDED.name), surface())


if __name__ == "__main__":
    main()
