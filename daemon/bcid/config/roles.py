"""Each class's role: from `[roles]`, from `selection.target`, or else from its name."""

from collections.abc import Collection, Mapping

from bcid.features.roles import ROLES, AmbiguousName, Role, role_in_name


def resolve_roles(
    paradigm: str, classes: Collection[str], given: Mapping[str, Role], target: str | None = None
) -> dict[str, Role]:
    """`target` is a class that `selection.target` names. Raises `ValueError` with the setting to mend."""
    allowed = ROLES[paradigm]
    for name, role in given.items():
        if name not in classes:
            raise ValueError(f"roles.{name}: not a class; the classes are {', '.join(classes)}")
        if role not in allowed:
            raise ValueError(f"roles.{name}: {role!r} means nothing to {paradigm}; its roles are {', '.join(allowed)}")
    if target is not None:
        if target not in classes:
            raise ValueError(f"selection.target: {target!r} is not a class; the classes are {', '.join(classes)}")
        if given.get(target, "target") != "target":
            raise ValueError(f"selection.target: [roles] says that {target!r} is {given[target]!r}")
        given = {**given, target: "target"}
    roles = {name: given.get(name) or _named_role(name, paradigm) for name in classes}
    if len(rests := classes_with("rest", roles)) > 1:
        raise ValueError(
            f"classes: {rests[0]!r} and {rests[1]!r} are both rest, and only one class can be. List their markers"
            ' under one class, or give one of them the role "other" under [roles]'
        )
    return _complete_flashes(roles, given) if paradigm == "p300" else roles


def classes_with(role: Role, roles: Mapping[str, Role]) -> list[str]:
    return [name for name in roles if roles[name] == role]


def _named_role(name: str, paradigm: str) -> Role:
    try:
        return role_in_name(name, paradigm)
    except AmbiguousName as why:
        raise ValueError(
            f"classes.{name}: the name is ambiguous, as {why}. Give its role under [roles]:"
            f" one of {', '.join(ROLES[paradigm])}"
        ) from None


def _complete_flashes(roles: dict[str, Role], given: Mapping[str, Role]) -> dict[str, Role]:
    """Of two classes, one is the target and the other is not."""
    known = set(roles.values()) - {"other"}
    if len(set(roles.values())) == 1 and known:
        raise ValueError(
            f"classes: {', '.join(map(repr, roles))} all have the role {known.pop()}, which is ambiguous."
            ' Say under [roles] which is the "target" and which the "nontarget"'
        )
    if len(roles) > 2 or len(known) != 1:
        return roles
    opposite: Role = "nontarget" if "target" in known else "target"
    return {name: opposite if role == "other" and name not in given else role for name, role in roles.items()}
