"""A value on the command line, in the codec's JSON."""

from typing import Any

import click
lazy from msgspec import DecodeError

lazy from firm_core import codec


def parse(hint: str, text: str) -> Any:
    try:
        return codec.decode(text)
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}", param_hint=hint) from None
    except ArithmeticError, AttributeError, LookupError, TypeError, ValueError:
        example = '{"$t": "date", "v": "2030-01-31"}'
        raise click.BadParameter(f"a tagged value looks like {example}", param_hint=hint) from None
