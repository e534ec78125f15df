"""The flags of `gemb train-embeddings`, which are those of all the families."""

from dataclasses import replace

from stages.core.runtime.options import Flag, flags_of
from stages.families.common.options import FAMILIES
from stages.families.registry import family_of


def flags_of_families() -> tuple[Flag, ...]:
    """The help of a flag that some families lack says which."""
    families = {folder: family_of(model) for model, folder in FAMILIES.items()}
    flags: dict[str, Flag] = {}
    takers: dict[str, list[str]] = {}
    for folder, family in families.items():
        for flag in flags_of(family.options):
            flags.setdefault(flag.name, flag)
            takers.setdefault(flag.name, []).append(folder)

    def marked(flag: Flag) -> Flag:
        others = [folder for folder in families if folder not in takers[flag.name]]
        if any(families[folder] is family_of(None) for folder in others):
            mark = f"Only for {' and '.join(takers[flag.name])}."
        else:
            mark = f"Not for {' or '.join(others)}." if others else ""
        return replace(flag, option=replace(flag.option, help=f"{flag.option.help} {mark}".strip()))

    return tuple(map(marked, flags.values()))
