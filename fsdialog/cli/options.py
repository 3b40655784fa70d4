"""Shared options, and click callbacks that parse repeatable options."""

import re
from functools import partial

import click


def parse_pairs(
    ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    """Parse NAME=VALUE `pairs` into a dict. The last value of a repeated name is used."""
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not of the form {param.metavar}")
    return {name.strip(): value.strip() for name, value in (p.split("=", 1) for p in pairs)}


def parse_names(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    """Split comma-separated `texts` into non-empty names."""
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def parse_renames(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    """Parse OLD,...=NEW `texts` into a dict from each old name to its new name."""
    renames: dict[str, str] = {}
    for text in texts:
        [(old_names, new_name)] = parse_pairs(ctx, param, (text,)).items()
        if "=" in new_name or "," in new_name:
            raise click.BadParameter(f"{text!r} has several new names; repeat the option for each")
        for old_name in parse_names(ctx, param, (old_names,)):
            if renames.setdefault(old_name, new_name) != new_name:
                raise click.BadParameter(
                    f"{old_name!r} is mapped to two new names; remove one mapping"
                )
    return renames


def parse_columns(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[str]]:
    """Parse FIELD=COLUMN,... `texts` into the column names of each field."""
    columns: dict[str, list[str]] = {}
    for pair in (pair for text in texts for pair in re.split(r",(?=\s*\w+\s*=)", text)):
        [(field, column)] = parse_pairs(ctx, param, (pair,)).items()
        columns.setdefault(field, []).append(column)
    return columns


LEVELS = click.Choice(["act", "frame", "case"])
pairs_option = partial(click.option, multiple=True, callback=parse_pairs)
model_argument = click.argument("model", metavar="MODEL")
categories_option = click.option(
    "--categories", metavar="FILE", help="Word categories, such as towns and times."
)
scheme_option = click.option(
    "--scheme", metavar="NAME|FILE", help="A TOML file, or a built-in scheme such as basurde."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="The random seed. [default: 0]"
)
threads_option = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="[default: one per core]"
)
roles_option = pairs_option(
    "--role",
    "roles",
    metavar="NAME=ROLE",
    help="Treat the speaker NAME as ROLE; * in NAME matches any text. Repeatable.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
