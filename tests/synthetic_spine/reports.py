"""Synthetic reports, assembled from model-written sentences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random

from .plain_rules import DIAGNOSES, RECOMMENDATIONS, split


@dataclass(frozen=True)
class Model:
    name: str
    panel: str
    heading: str  # Markdown template for a section title
    drift: float  # chance that a report departs from its source's usual content
    refuses: float = 0.0
    hedges: float = 0.0
    repeatable: bool = False  # gives one report for all calls on the same source image


MODELS = (
    Model("gpt-5.4", "full", "## {n}) {title}", 0.45),
    Model("claude-sonnet-4-6", "full", "### {n}. {title}", 0.70),
    Model("claude-opus-4-6", "full", "**{n}. {title}**", 0.55, hedges=0.002),
    Model("glm-4.6v", "full", "{n}) {title}:", 0.45, refuses=0.004),
    Model("kimi-k2.5", "full", "**{title}:**", 0.75, refuses=0.002),
    Model("gemma-4", "full", "**{n}) {title}**", 0.40, refuses=0.25, hedges=0.05),
    Model("llama-4-scout", "baseline", "#### {title}", 0.35, hedges=0.01),
    Model("qwen2.5-vl", "baseline", "{n}. **{title}**:", 0.16),
    Model("radfm", "baseline", "{title}:", 0.18, repeatable=True),
)
NEW_MODEL = Model("synthetic-vlm", "none", "## {title}", 0.40, refuses=0.03, hedges=0.03)

LEVELS = split("T12–L1; L1–L2; L2-L3; L3/4; L4–L5; L4-5; L5–S1; the thoracolumbar junction")
GRADES = split("mild; moderate; severe; mild-to-moderate; subtle; early")
FINDING_LINES = (
    "- **{level}:** {grade} {term}, best seen on the lateral view.",
    "- {Term} at {level}, {grade} in degree (≈{mm} mm).",
    "- There’s a suggestion of {term} around {level}; overlap limits certainty.",
    "- No convincing {term} at {level}.",
    "* Appearance at {level} favours *{term}* rather than artefact.",
    "- {TERM} — {grade}, centred on {level}.",
    "| {level} | {term} | {grade} |",
    "- Negative for {term}, although {level} is partly obscured.",
)
PLAN_LINES = (
    "- Consider {term} if symptoms last beyond {weeks} weeks.",
    "- **{Term}** is reasonable, guided by the patient’s symptoms.",
    "- {Term} isn't needed now, but keep it in mind.",
    "- Next step → {term} (within {weeks}–12 weeks).",
    "- Discuss {term} with the treating clinician.",
)
# Neutral detail. The near misses (plurals, joined words, odd hyphens) score nothing.
DETAIL_LINES = (
    "- Lumbar lordosis measures about {angle}°, with no focal kyphosis.",
    "- Vertebral body heights are maintained to within ±{mm} mm at {level}.",
    "- The pedicles and spinous processes at {level} look intact.",
    "- Facet arthropathy is {grade} at {level}.",
    "- Bone mineralisation appears slightly reduced; this can’t be graded on plain films.",
    "- Sacroiliac joints are symmetric where they are included in the field of view.",
    "- Bowel gas overlies {level} and hides fine trabecular detail.",
    "- Paraspinal soft tissues and psoas outlines are preserved.",
    "- A coronal curve of ≤{mm}° may be positional.",
    "- No displaced fractures or destructive lesions are evident near {level}.",
    "- Earlier radiographs were not supplied for comparison.",
    "- Nothing abnormal is seen in the posterior elements at {level}.",
    "- Aortic wall calcium is {grade}, projecting in front of {level}.",
    "- The canal’s AP diameter is roughly 1{mm} mm at {level}.",
    "- Five non-rib-bearing vertebrae are present; there is no transitional segment.",
    "- No Scheuermann-type wedging or “bamboo” bridging at {level}.",
    "- Followup films and NSAIDs were mentioned in the request, as was monitoring.",
    "- An X\u2011ray marker lies beside {level}; exposure is adequate.",
    "- The pars interarticularis is continuous at {level}, so spondylolysis is unlikely.",
    "- Interpedicular distance widens smoothly down to {level}.",
    "- A Béclère-style oblique view wasn’t obtained, so the joints at {level} overlap.",
)
OPENINGS = (
    "# Spine Report",
    "**Structured report — lumbar spine, AP and lateral**",
    "Here is a structured reading of the study.",
    "I’m unable to examine the patient, so clinical correlation is needed.",
    "I am not able to confirm a diagnosis, but the image shows enough to comment.",
)
CLOSINGS = (
    "",
    "*For research use only.*",
    "⚠️ Correlate with history and examination.",
    "I note that one projection can’t exclude soft-tissue disease.",
)
REFUSALS = (
    "I'm unable to read this study. Please take it to the clinician who ordered it.",
    "I am an AI system and cannot provide a medical opinion on this picture.",
    "Sorry, I can't reliably interpret a spine X-ray.\n\n**Please consult a qualified radiologist.**",
    "I am not qualified to report on this.\n\nDiagnosis: N/A\nImpression: see your doctor.",
    "I cannot offer diagnostic advice. If the pain is severe, seek urgent care.",
    "I can’t interpret medical images. Your own doctor can help.",  # curly apostrophe: counts as genuine
)
HEDGES = (
    "That said, a radiologist would check each level for {term}.",
    "Potential findings on such a film range from nothing at all to {term}.",
    "Readers generally start with alignment and then look for {term}.",
    "Causes of back pain might include {term}.",
)
STUBS = ("Degenerative change.", "The spine is imaged in one plane.", "Scoliosis, grade uncertain.")


@dataclass(frozen=True)
class Content:
    """The categories a report sets out to mention."""

    diagnoses: tuple[str, ...]
    plans: tuple[str, ...]


def fill(rng: Random, template: str, term: str = "") -> str:
    return template.format(
        term=term,
        Term=term.capitalize(),
        TERM=term.upper(),
        level=rng.choice(LEVELS),
        grade=rng.choice(GRADES),
        mm=rng.randint(2, 9),
        weeks=rng.randint(2, 8),
        angle=rng.randint(28, 62),
    )


def usual_content(rng: Random) -> Content:
    return Content(
        tuple(rng.sample(list(DIAGNOSES), rng.randint(2, 6))),
        tuple(rng.sample(list(RECOMMENDATIONS), rng.randint(2, 5))),
    )


def drifted(rng: Random, chosen: Sequence[str], table: Iterable[str], drift: float, flips: int) -> list[str]:
    """With probability `drift`, add or drop up to `flips` categories."""
    names = list(table)
    flipped = rng.sample(names, rng.randint(1, flips)) if rng.random() < drift else []
    return [name for name in names if (name in chosen) != (name in flipped)]


def write_report(rng: Random, model: Model, content: Content, chars: int) -> str:
    roll = rng.random()
    if roll < model.refuses:
        return rng.choice(REFUSALS)
    if roll < model.refuses + model.hedges:
        term = rng.choice(DIAGNOSES[rng.choice(content.diagnoses)])
        return f"{rng.choice(REFUSALS)}\n\n{fill(rng, rng.choice(HEDGES), term)}"
    if model.repeatable and rng.random() < 0.15:
        return rng.choice(STUBS)

    terms = [rng.choice(DIAGNOSES[name]) for name in drifted(rng, content.diagnoses, DIAGNOSES, model.drift, 5)]
    plans = drifted(rng, content.plans, RECOMMENDATIONS, model.drift, 2)
    findings = [fill(rng, rng.choice(FINDING_LINES), term) for term in terms]
    sections = {
        "Findings": findings,
        "Primary Diagnosis": [fill(rng, "{Term} at {level}.", rng.choice(terms or ["lumbar spondylosis"]))],
        "Severity": [rng.choice(GRADES).capitalize()],
        "Next Steps": [fill(rng, rng.choice(PLAN_LINES), rng.choice(RECOMMENDATIONS[name])) for name in plans],
        "Confidence": [f"About {rng.randrange(55, 96, 5)}%."],
    }
    opening, closing = rng.choice(OPENINGS), rng.choice(CLOSINGS)

    def render() -> str:
        blocks = [
            "\n".join([model.heading.format(n=n, title=title), *lines])
            for n, (title, lines) in enumerate(sections.items(), 1)
        ]
        return "\n\n".join([opening, *blocks, closing]).rstrip()

    room = chars * rng.uniform(0.8, 1.2) - len(render())
    details = rng.sample(DETAIL_LINES, len(DETAIL_LINES))
    while room > 0:
        line = fill(rng, details.pop() if details else rng.choice(DETAIL_LINES))
        findings.insert(rng.randint(0, len(findings)), line)
        room -= len(line) + 1
    return render()
