"""Calls a label's function with a job's arguments, alike however the caller has passed them."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from firm_core.errors import ConfigurationError
from firm_core.signatures import signature_of

Labeller = Callable[[Sequence[Any], dict[str, Any]], object]

_P = inspect.Parameter
_NAMED = (_P.POSITIONAL_OR_KEYWORD, _P.KEYWORD_ONLY)
_BY_PLACE = (_P.POSITIONAL_ONLY, _P.POSITIONAL_OR_KEYWORD)


def labeller(label: object, job_name: str, job: Callable[..., Any]) -> Labeller:
    if not callable(label):
        return lambda args, kwargs: label
    signature, own = signature_of(job), _own_signature(label)
    names, own_names = _names(signature, *_NAMED), _names(own, *_NAMED)
    wanted = [name for name in own_names if name in names or _names(signature, _P.VAR_KEYWORD)]
    by_name = wanted or not own_names  # other names, even with defaults, go by place
    if by_name and not _names(own, _P.VAR_POSITIONAL) and _fits(own, **dict.fromkeys(wanted)):
        return _by_name(label, signature, None if _names(own, _P.VAR_KEYWORD) else wanted)
    places = _names(signature, *_BY_PLACE)
    pairs = zip(_names(own, *_BY_PLACE), places, strict=False)
    if _fits(own, *places) and all(one == other or one not in names for one, other in pairs):
        return _by_place(label, signature, with_keywords=bool(_names(own, _P.VAR_KEYWORD)))
    raise ConfigurationError(
        f"The label's function takes ({', '.join(own.parameters)}), but {job_name} has "
        f"({', '.join(signature.parameters)}). Name some or all of the job's parameters."
    )


def _by_name(
    label: Callable[..., object], signature: inspect.Signature, wanted: list[str] | None
) -> Labeller:
    """Without `wanted`, it gets them all."""
    places, spread = _names(signature, *_BY_PLACE), _names(signature, _P.VAR_KEYWORD)
    quick = [(name, places.index(name)) for name in wanted or () if name in places]
    enough = max([at + 1 for _, at in quick], default=0)
    is_quick = wanted is not None and len(quick) == len(wanted)

    def call(args: Sequence[Any], kwargs: dict[str, Any]) -> object:
        if is_quick and len(args) >= enough:  # binding would cost more than the rest of a claim
            return label(**{name: args[at] for name, at in quick})
        given = dict(_bound(signature, args, kwargs).arguments)
        given |= given.pop(spread[0]) if spread else {}
        return label(**{k: value for k, value in given.items() if wanted is None or k in wanted})

    return call


def _by_place(
    label: Callable[..., object], signature: inspect.Signature, *, with_keywords: bool
) -> Labeller:
    count = len(signature.parameters)
    is_quick = len(_names(signature, *_BY_PLACE)) == count

    def call(args: Sequence[Any], kwargs: dict[str, Any]) -> object:
        if is_quick and len(args) == count:
            return label(*args)
        bound = _bound(signature, args, kwargs)
        return label(*bound.args, **(bound.kwargs if with_keywords else {}))

    return call


def _bound(
    signature: inspect.Signature, args: Sequence[Any], kwargs: dict[str, Any]
) -> inspect.BoundArguments:
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return bound


def _names(signature: inspect.Signature, *kinds: object) -> list[str]:
    return [name for name, one in signature.parameters.items() if one.kind in kinds]


def _own_signature(function: Callable[..., object]) -> inspect.Signature:
    try:
        return signature_of(function)
    except ValueError:  # such as `str`
        return signature_of(lambda *args: None)


def _fits(signature: inspect.Signature, /, *args: object, **kwargs: object) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True
