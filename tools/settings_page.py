"""Write docs/settings.md from the declared settings."""

import dataclasses
from pathlib import Path

from spark_emb.cli.options import default_text
from spark_emb.settings import EmbedSettings, RefreshSettings, Settings, TokenizeSettings, flag

PAGE = Path(__file__).parents[1] / "docs/settings.md"
COMMANDS = {"train": Settings, "refresh": RefreshSettings, "embed": EmbedSettings, "tokenize": TokenizeSettings}
INTRODUCTION = """# Settings

A setting is a flag (`--min-count 3`), a key in the TOML file of `--config` (`min_count = 3`) and a Python
keyword (`min_count=3`; `--as` is `as_`). A flag or keyword beats the file. `conf/` has profiles to start from.
Paths in a file are relative to the working folder. `tools/settings_page.py` writes this page.
"""


def page():
    groups = {}
    for command, settings in COMMANDS.items():
        for field in dataclasses.fields(settings):
            declared = field.metadata["declaration"]
            allowed = ", ".join(declared.choices) or (
                "{:,} to {:,}".format(*declared.within) if declared.within else ""
            )
            row = f"| `{flag(field.name)}` | {default_text(field)} | {allowed} | {declared.meaning} |"
            groups.setdefault(declared.group, {}).setdefault(row, []).append(command)
    lines = [INTRODUCTION]
    for group, rows in groups.items():
        lines += [f"## {group}\n", "| Setting | Default | Values | Meaning | Commands |", "|---|---|---|---|---|"]
        lines += [
            f"{row} {'all' if len(users) == len(COMMANDS) else ', '.join(users)} |" for row, users in rows.items()
        ]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
