"""The configuration's reference page, made from the models: `python -m bcid.config.reference`."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from bcid.config.plugins import find_paradigm
from bcid.config.schema import Config
from bcid.paradigms import PARADIGMS

INTRODUCTION = """\
# Configuration

<!-- Made from the models in daemon/bcid/config by `make docs`. -->

One TOML file, in UTF-8. Only `paradigm` and `[classes]` are required. An unknown key is an error. So is a
setting that the others leave without effect, such as `[control]` without `trial.every`, unless it is the default.

```toml
paradigm = "motor_imagery"

[classes]
left = "T1"
right = ["T2", 4]
```

- `bcid init PARADIGM --out FILE` writes a starting file, and `bcid check FILE` prints every setting in effect.
- Every command that takes a configuration takes `--set section.key=VALUE`.
- Paths count from the file's folder, and those in `--set` from the working directory.
- Markers that are numbers match by value: `"2"`, `2` and `"2.000"` are one marker.
- A window is `round((stop - start) * rate)` samples, from the sample nearest `onset + markers.delay + start`.
- [Changing settings](service.md#changing-settings) says what a change does to a stored profile.
- Exit codes: 0 done, 2 usage, 65 unusable input file, 78 bad configuration, 1 anything else.
"""
ROLES = """\
## Roles

A role says what a class is. It lets bcid predict before the first label, give no command at rest, and know which flash
is the target. `bcid check` prints each class's role. Where a name does not say it, or says the wrong thing, set it:

```toml
[roles]
grasp = "right_hand"
pause = "rest"
```

Otherwise the role comes from whole words of the name, in any case: `LEFT_HAND`, `leftHand` and `imagine/left` are the
left hand, and `bright` is `other`.

| Paradigm | Role | Words |
|---|---|---|
| motor imagery | `left_hand`, `right_hand` | left, lh; right, rh; L or R alone or beside hand |
| | `both_hands` | hand, hands, fist or fists, with no side |
| | `feet` | foot, feet, leg, legs, toe or toes, of either side |
| | `tongue` | tongue |
| motor imagery, SSVEP | `rest` | rest, resting, idle |
| P300 | `target` | target, deviant, rare, odd, oddball |
| | `nontarget` | nontarget, standard, frequent; a target's word after no, non or not |
| all | `other` | none of these |

Of two P300 classes, one known role settles the other. Only one class can be rest. A name that could mean two things,
such as `left_or_right`, `hands_feet` or `not_rest`, is refused until `[roles]` settles it.
"""


def reference() -> str:
    paradigms = [find_paradigm(name) for name in PARADIGMS]
    presets = {each.name: each.defaults(each.Settings.model_construct()) for each in paradigms}
    tables = {
        name: field.annotation
        for name, field in Config.model_fields.items()
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
    }
    top = {name: field for name, field in Config.model_fields.items() if name not in tables}
    tables |= {each.name: each.Settings for each in paradigms if each.Settings.model_fields}
    parts = [INTRODUCTION, f"## Top level\n\n{_table(top, {})}", ROLES]
    for name, model in tables.items():
        given = {paradigm: preset.get(name, {}) for paradigm, preset in presets.items()}
        parts.append(f"## `[{name}]`\n\n{model.__doc__}\n\n{_table(model.model_fields, given)}")
    return "\n".join(parts)


def _table(fields: dict[str, FieldInfo], presets: dict[str, dict[str, Any]]) -> str:
    rows = [
        f"| `{name}` | {_default(name, field, presets)} | {' '.join((field.description or '').split())} |\n"
        for name, field in fields.items()
    ]
    return "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def _default(name: str, field: FieldInfo, presets: dict[str, dict[str, Any]]) -> str:
    own = None if field.is_required() else field.get_default(call_default_factory=True)
    values = {paradigm: json.dumps(preset.get(name, own)) for paradigm, preset in presets.items()}
    if len(set(values.values())) > 1:
        return "<br>".join(f"{paradigm}: `{value}`" for paradigm, value in values.items())
    if field.is_required() and not values:
        return "required"
    value = next(iter(values.values()), json.dumps(own))
    return "" if value in ("null", "[]", "{}") else f"`{value}`"


if __name__ == "__main__":
    print(reference(), end="")
