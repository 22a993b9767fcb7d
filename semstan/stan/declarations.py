"""transition: goes with the last writer that builds strings."""

from dataclasses import dataclass

from semstan.stan import transition
from semstan.stan.code import Code, Comment
from semstan.stan.expressions import expression
from semstan.stan.types import Variable


@dataclass(frozen=True)
class Declaration:
    type: str
    name: str
    comment: str = ""
    value: str = ""
    common: bool = False

    def __post_init__(self):
        transition.note("Declaration")

    def __str__(self) -> str:
        value = f" = {self.value}" if self.value else ""
        return f"{self.type} {self.name}{value};" + (f"  // {self.comment}" if self.comment else "")

    @property
    def code(self) -> Code:
        value = (" = ", expression(self.value)) if self.value else ()
        remark = (Comment(Code(("  // ", transition.from_text(self.comment)))),) if self.comment else ()
        return Code((Variable(transition.type_of(self.type), expression(self.name)), *value, ";", *remark))
