"""What must hold of recordings before they are scored."""

from bcid.config.schema import Config
from bcid.engine.recipe import Recipe
from bcid.errors import InputError
from bcid.offline.coverage import refuse_mistyped
from bcid.offline.prior import is_in_prior
from bcid.offline.provenance import Sources
from bcid.offline.repeats import index_files, refuse_repeats
from bcid.offline.script import Script

OLD_PRIOR = (
    "The prior does not tell which recordings it was made from. If this person's are among them, the scores are too"
    " high. Make it again with `bcid prior`."
)


def require_unseen(recipe: Recipe, script: Script) -> str | None:
    """Refuses a trial that comes twice, and a prior made from this person. Says what could not be checked."""
    if _refuse_seen(script, recipe.config):
        return None
    if is_in_prior(recipe, script):
        raise InputError(
            f"{', '.join(map(str, script.paths))}: the prior (model.prior) was made from these recordings, and has"
            " seen their labels. Make a prior without this person's folder"
        )
    return OLD_PRIOR


def require_replayable(script: Script, config: Config) -> None:
    """A replay teaches the daemon and is scored, but one run may lack a class."""
    refuse_mistyped(script, config)
    _refuse_seen(script, config)


def _refuse_seen(script: Script, config: Config) -> bool:
    """False if the prior does not tell its sources."""
    files = index_files(script, config)
    refuse_repeats(script, files, config)
    if sources := Sources.of_prior(config):
        sources.refuse_signal(script, files)
        sources.refuse_folders(script)
    return sources is not None
