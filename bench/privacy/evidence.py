"""What a part finds."""

from dataclasses import dataclass, field


@dataclass
class Evidence:
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self.failures.append(otherwise)

    def table(self) -> str:
        """In Markdown, as the docs have it."""
        header, *body = ("| " + " | ".join(cells) + " |" for cells in [self.columns, *self.rows])
        return "\n".join([header, "|---" * len(self.columns) + "|", *body])
