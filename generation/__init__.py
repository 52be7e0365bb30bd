"""Make a study from a dataset, and run a model on it to get a submission.

    from counterproof.generation import generate

    submission = generate("study", images="images", model="hf:ID_OR_FOLDER", output="run")

An image is a file of the dataset, and a picture is what a model is shown under a condition.

`occlusion`, `counterfactual` and `spurious` each make one audit's studies and pictures. `editing` and `training` are
the documented entry points of the last two. Everything else serves every audit and imports none of them: `running` puts
a study to a model, which `registry` chooses from `backends`, and `labelling` and `neural` read the reports afterwards.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .running.runs import generate

__all__ = ["generate"]


def __getattr__(name: str) -> Any:
    """Load `generate` when it is first used, so that a command which runs no model starts sooner."""
    if name != "generate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .running.runs import generate

    return generate
