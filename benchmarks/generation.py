"""What a run costs beyond its model: against a bare loop, against an ideal rate, and in memory as it grows.

python benchmarks/generation.py [rate] [memory] [overhead]

Name some of the three parts to run only those.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from timing import ROOT, peak_megabytes

from counterproof.generation import generate
from counterproof.generation.occlusion.pictures import OcclusionPictures
from counterproof.generation.occlusion.studies import init_occlusion
from counterproof.generation.run_folders import Shard
from counterproof.generation.running import runs

SMOLVLM, TOKENS, ROUNDS, SHARD = "HuggingFaceTB/SmolVLM-256M-Instruct", 24, 3, Shard(1, 80)
LATENCY, WORKERS, FILMS = 0.2, 32, 200
RATE_TARGETS = {224: 0.9, 512: 0.85}  # by the side of a picture
SWEEP = ["baseline", "all_noise_mean", *(f"{kind}_p{n}" for kind in ("oco", "ro") for n in range(20, 101, 10))]


def overhead(scratch: Path) -> None:
    """Both sides use one loaded model. The bare loop is handed its pictures ready made, and saves nothing."""
    import torch

    from counterproof.generation.backends.base import ModelOptions

    model = runs.choose_model(f"hf:{SMOLVLM}", ModelOptions(max_new_tokens=TOKENS))
    backend = model.load()
    runs.choose_model = lambda *_: replace(model, load=lambda: backend)
    pictures = OcclusionPictures(Path("phantom-occlusion"), None, shard=SHARD)
    drawn = (picture for _, picture in pictures.draw(pictures.views(None)))
    images = [Image.fromarray(picture.pixels).convert("RGB") for picture in drawn if not isinstance(picture, Exception)]

    def bare(_: int) -> None:
        for image in images:
            content = [{"type": "image", "image": image}, {"type": "text", "text": pictures.design.prompt}]
            inputs = backend.processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
            with torch.inference_mode():
                tokens = backend.network.generate(**inputs, max_new_tokens=TOKENS, do_sample=False)
            backend.processor.decode(tokens[0], skip_special_tokens=True)

    def kit(turn: int) -> None:
        generate("phantom-occlusion", model=SMOLVLM, output=scratch / f"kit-{turn}", shard=str(SHARD))

    seconds: dict[str, list[float]] = {"bare": [], "kit": []}
    bare(0)
    for turn in range(ROUNDS):
        for work in (bare, kit) if turn % 2 else (kit, bare):
            start = time.perf_counter()
            work(turn)
            seconds[work.__name__].append(time.perf_counter() - start)
    plain, ours = (statistics.median(times) for times in seconds.values())
    print(f"{len(images)} replies of SmolVLM-256M: bare loop {plain:.2f} s, kit {ours:.2f} s")
    print(f"  overhead {ours / plain - 1:+.1%} (target: under 5%)")


def serve(addresses: "multiprocessing.Queue[str]") -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from fault_server import FaultServer

    server = FaultServer()
    # Keeping every call, as the tests do, would cost the server more than answering.
    server.latency, server.calls = LATENCY, deque(maxlen=1)
    addresses.put(server.url)
    server.serve_forever()


def rate(scratch: Path) -> None:
    """The whole call is timed, from checking the images to writing the submission, once the SDK is imported."""
    addresses: multiprocessing.Queue[str] = multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=[addresses], daemon=True)
    server.start()
    url = addresses.get()
    for side, target in RATE_TARGETS.items():
        study, images = synthetic_study(folder := scratch / str(side), films=FILMS, side=side)
        options = {"images": images, "base_url": url, "workers": WORKERS}
        for api in ("openai", "anthropic", "gemini"):
            generate(study, model=f"{api}:x", output=folder / f"warm-{api}", shard=f"1/{FILMS}", **options)
            start, used, requests = time.perf_counter(), time.process_time(), FILMS * len(SWEEP)
            generate(study, model=f"{api}:x", output=folder / api, **options)
            per_second, used = requests / (time.perf_counter() - start), time.process_time() - used
            print(
                f"{api}, {side} pixels: {per_second:.0f} a second, {per_second * LATENCY / WORKERS:.1%} of ideal "
                f"(target: {target:.0%}), {1000 * used / requests:.1f} processor ms a request",
                flush=True,
            )
    server.kill()


def memory(scratch: Path) -> None:
    (scratch / "reader.py").write_text("def report(image, prompt):\n    return 'A pleural effusion. ' * 50\n")
    peaks = []
    for items in (10_000, 100_000):
        study, images = synthetic_study(scratch / str(items), films=items // len(SWEEP), side=48)
        places = ("--study", study, "--images", images, "--output", scratch / f"run-{items}")
        model = ("--model", f"python:{scratch / 'reader.py'}:report")
        peaks.append(peak_megabytes([Path(sys.executable).with_name("counterproof"), "generate", *places, *model])[0])
        size = (scratch / f"run-{items}" / "submission.json").stat().st_size
        print(f"{items:,} items: peak {peaks[-1]:.0f} MB, for a submission of {size / 1e6:.0f} MB")
    print(f"  ratio {peaks[1] / peaks[0]:.2f} (target: flat)")


def synthetic_study(folder: Path, *, films: int, side: int) -> tuple[Path, Path]:
    """Smooth shading under grain, which compresses about as a radiograph does, with one box on each film."""
    (folder / "images").mkdir(parents=True)
    rng, rows = np.random.default_rng(0), ["image,label,x,y,w,h\n"]
    for film in range(films):
        shading = Image.fromarray(rng.integers(40, 220, (8, 8), dtype=np.uint8)).resize((side, side))
        pixels = np.asarray(shading) + rng.normal(0, 2, (side, side))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / "images" / f"{film}.png")
        rows.append(f"{film}.png,Pleural Effusion,{side // 8},{side // 8},{side // 5},{side // 5}\n")
    (folder / "boxes.csv").write_text("".join(rows))
    init_occlusion(folder / "boxes.csv", folder / "images", folder / "study", conditions=SWEEP)
    return folder / "study", folder / "images"


if __name__ == "__main__":
    for benchmark in (rate, memory, overhead):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(folder))
