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

`bcid init PARADIGM --out FILE` writes a starting configuration, in TOML. Only `paradigm` and `[classes]` are required:

```toml
paradigm = "motor_imagery"

[classes]
left = "T1"
right = ["T2", 4]
```

- `bcid check FILE` prints every setting in effect.
- An unknown key is an error, and so is a setting that would have no effect.
- To override a setting for one command, add `--set section.key=VALUE`.
- Paths are relative to the file's folder. In `--set`, they are relative to the working directory.
- Numeric markers match by value, so `2` and `"2.000"` are the same.
- Changing a setting can [affect stored profiles](service.md).
- Commands exit with 0 on success, 2 for wrong usage, 65 for unusable input, 78 for a bad configuration,
  and 1 otherwise.
"""
ROLES = """\
## Roles

A role tells bcid what a class is, so that it can predict before the first label and stay quiet at rest.
`bcid check` prints each class's role. If one is wrong, set it:

```toml
[roles]
grasp = "right_hand"
pause = "rest"
```

By default, the role comes from the words in the class's name, such as `LEFT_HAND` or `imagine/left`.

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

With two P300 classes, only one needs a role. Only one class can be rest. An ambiguous name, such as `hands_feet`,
needs an entry in `[roles]`.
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
        differing = {paradigm: value for paradigm, value in values.items() if value != json.dumps(own)}
        lines = [f"{paradigm}: `{value}`" for paradigm, value in differing.items()]
        return "<br>".join([*lines, f"otherwise `{json.dumps(own)}`"] if own else lines)
    if field.is_required() and not values:
        return "required"
    value = next(iter(values.values()), json.dumps(own))
    return "" if value in ("null", "[]", "{}") else f"`{value}`"


if __name__ == "__main__":
    print(reference(), end="")
