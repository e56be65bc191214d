"""`firm cache`. Until a command runs it imports nothing heavy, so that help is quick."""

from dataclasses import asdict

import click

from firm_cache.settings import Settings
from firm_core.console import apps, flags, logs, output
from firm_core.signals import StopSignals
from firm_core.text import counted, printable
lazy from firm_cache.cache import Cache
lazy from firm_cache.model.coder import LARGEST_VALUE
lazy from firm_core import codec
lazy from firm_core.standalone import Standalone

_LIMITS = ("max_age", "max_size", "max_entries")

_namespace_option = click.option("--namespace", help="Without an app.  [default: default]")


@click.group()
def cache() -> None:
    """Look at the cache, delete from it, and evict."""


def _open(app: str | None, database_url: str | None, namespace: str | None) -> Cache:
    with apps.importing_for_good():
        from firm_cache.cache import Cache

    if app and namespace is not None:
        raise click.UsageError("The app names its namespace in code. Leave out --namespace.")
    # A bare cache does not know the application's limits, so it evicts only when told to.
    name = "default" if namespace is None else namespace
    return apps.open_object(Cache, app, database_url, namespace=name, evict=False)


def _with_cache(command: apps.Command) -> apps.Command:
    return _namespace_option(apps.passing(_open, "namespace")(command))


def _report(as_json: bool, verb: str, count: int) -> None:
    output.tally(verb, count, "entry", as_json, "entries")


@cache.command()
@output.json_option
@_with_cache
def stats(source: Cache, as_json: bool) -> None:
    """Show how many entries there are, their size, and the oldest."""
    found = asdict(source.stats())
    del found["hits"], found["misses"]  # those of this command
    (output.as_json if as_json else output.fields)(found)


@cache.command()
@click.argument("key")
@output.json_option
@_with_cache
def get(source: Cache, key: str, as_json: bool) -> None:
    """Print the value of KEY. The exit status is 1 if there is none."""
    source._shards.of(source._space.address(key)).database.check()  # an outage is no miss here
    found = source.get_many([key])
    if key not in found:
        raise click.ClickException("No value was found.")
    if as_json:
        try:
            output.as_json(codec.lower(found[key], limit=2 * LARGEST_VALUE))
        except codec.Refusal:
            raise click.ClickException("The value has no JSON form. Leave out --json.") from None
    else:
        click.echo(printable(repr(found[key])))


@cache.command()
@click.argument("keys", nargs=-1, required=True)
@output.json_option
@_with_cache
def delete(source: Cache, keys: tuple[str, ...], as_json: bool) -> None:
    """Delete these keys."""
    _report(as_json, "deleted", source.delete_many(keys))


@cache.command()
@click.argument("tags", nargs=-1, required=True)
@output.json_option
@_with_cache
def invalidate(source: Cache, tags: tuple[str, ...], as_json: bool) -> None:
    """End the entries that have any of these tags."""
    source.invalidate(tags)
    if as_json:
        output.as_json({"invalidated": len(set(tags))})
    else:
        click.echo(f"Invalidated {counted(len(set(tags)), 'tag')}.")


@cache.command()
@output.json_option
@_with_cache
def clear(source: Cache, as_json: bool) -> None:
    """Delete every entry of the namespace."""
    _report(as_json, "deleted", source.clear())


@cache.command()
@flags.for_settings(Settings, only=_LIMITS)
@output.json_option
@_with_cache
def trim(source: Cache, as_json: bool) -> None:
    """Evict what has ended or is past the limits, then exit."""
    flags.require_app_or(Settings, _LIMITS)
    _report(as_json, "evicted", source.trim())


@cache.command()
@click.argument("app", envvar="FIRM_APP", required=False)
@apps.database_option
@_namespace_option
@flags.for_settings(Settings, only=(*_LIMITS, "evict_interval"))
@logs.options
def start(app: str | None, database_url: str | None, namespace: str | None) -> None:
    """Evict for APP, such as shop:cache, until stopped."""
    flags.require_app_or(Settings, _LIMITS)
    signals = StopSignals()

    source = _open(app, database_url, namespace)
    logs.configure()
    if only := source._shards.only:  # one of several that is down must not stop the rest
        only.database.check()
    rounds, settings = [shard.evictor.trim for shard in source._shards.all], source.settings
    role = Standalone("evictor", rounds, settings.evict_interval, source._events)
    if signals.deliver_to(lambda now: role.stop()):
        role.run(", ".join(f"{name}={getattr(settings, name)}" for name in _LIMITS))
    source.close()
