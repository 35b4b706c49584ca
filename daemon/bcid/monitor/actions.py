"""All that a page may ask for. Each action names the session that the page was showing."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter

from bcid.protocol.commands import Name
from bcid.protocol.names import Mode, check_profile_name


class Action(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    type: str
    session: Name

    def command_fields(self) -> dict[str, Any]:
        return self.model_dump(exclude={"type", "session", "kind", "id"})


class OnItem(Action):
    kind: Literal["trial", "selection"]
    id: Name

    def command_fields(self) -> dict[str, Any]:
        return {**super().command_fields(), f"{self.kind}_id": self.id, "session": self.session}


class Label(OnItem):
    type: Literal["label"]
    label: Name


class Skip(OnItem):
    type: Literal["skip"]


class Undo(OnItem):
    type: Literal["undo"]
    skip_only: bool = False


class SetMode(Action):
    type: Literal["mode"]
    mode: Mode


class ListProfiles(Action):
    type: Literal["profiles"]


class StartSession(Action):
    type: Literal["session"]
    profile: Annotated[str, AfterValidator(check_profile_name)] | None
    create: bool = False

    def command_fields(self) -> dict[str, Any]:
        return super().command_fields() if self.profile else {}


ACTIONS: TypeAdapter[Action] = TypeAdapter(
    Annotated[Label | Skip | Undo | SetMode | ListProfiles | StartSession, Field(discriminator="type")]
)
