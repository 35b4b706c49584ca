"""What must hold of recordings before they are scored."""

from bcid.config.schema import Config
from bcid.engine.pipeline import Pipeline
from bcid.errors import InputError
from bcid.offline.coverage import refuse_mistyped
from bcid.offline.prior import is_in_prior
from bcid.offline.provenance import Sources
from bcid.offline.repeats import Indexed, find_repeats, index_files, refuse_repeats
from bcid.offline.script import Script

OLD_PRIOR = (
    "The prior does not tell which recordings it was made from. If this person's are among them, the scores are too"
    " high. Make it again with `bcid prior`."
)


def require_unseen(pipeline: Pipeline, script: Script) -> str | None:
    """Refuses a trial that comes twice, and a prior made from this person. Says what could not be checked."""
    files = index_files(script, pipeline.config)
    refuse_repeats(script, files, pipeline.config)
    if _refuse_own_prior(script, files, pipeline.config):
        return None
    if is_in_prior(pipeline, script):
        raise InputError(
            f"{', '.join(map(str, script.paths))}: the prior (model.prior) was made from this person's recordings."
            " Make a prior without their folder"
        )
    return OLD_PRIOR


def check_replay(script: Script, config: Config) -> set[str]:
    """A replay may lack a class, and may play a recording again. Gives the ids of the trials that then come again."""
    refuse_mistyped(script, config)
    files = index_files(script, config)
    _refuse_own_prior(script, files, config)
    return set(find_repeats(files, config))


def _refuse_own_prior(script: Script, files: list[Indexed], config: Config) -> bool:
    """False if the prior does not tell its sources."""
    if sources := Sources.of_prior(config):
        sources.refuse_signal(script, files)
        sources.refuse_folders(script)
    return sources is not None
