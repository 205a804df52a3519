"""The arguments and options that several commands share."""

from __future__ import annotations

import functools
import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import exactnn
from exactnn.cli.running import Run, Status
from exactnn.errors import InputError
from exactnn.formats.outputs import Output, is_standard_output

if TYPE_CHECKING:
    from exactnn.geometry.polytope import Domain
    from exactnn.network.graph import Network

Command = Callable[..., Status]
Decorator = Callable[[Command], Command]


class Group(click.Group):
    """Refuses an option that is given twice. Click would keep the last, and so drop a claim or a domain."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            trial = click.Context(command, ctx, name, resilient_parsing=True)
            for option, count in Counter(command.make_parser(trial).parse_args(list(rest))[2]).items():
                if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                    raise click.UsageError(f"{option.opts[0]} is given {count} times; give it once.", trial)
        return name, command, rest


def bundle(name: str, make: Callable[..., Any], *options: Callable[[Any], Any]) -> Decorator:
    """Give a command these options, gathered by `make` into its one parameter `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> Status:
            own = {key: values.pop(key) for key in make.__dataclass_fields__ if key in values}  # type: ignore[attr-defined]
            given = make(**own)
            call = functools.partial(command, **values, **{name: given})
            return given.carry_out(call) if isinstance(given, Run) else call()

        return functools.reduce(lambda function, option: option(function), reversed(options), gathered)

    return decorate


@dataclass
class Models:
    """How to read the networks of a command."""

    units: str | None
    logits: bool
    input_shape: str | None
    steps: int | None

    def load(self, path: str) -> Network:
        from exactnn.formats.files import extension
        from exactnn.formats.models.nnet import require_units

        try:
            shape = None if self.input_shape is None else [int(size) for size in self.input_shape.split(",")]
        except ValueError:
            raise InputError(
                f"The shape {self.input_shape!r} is not understood; write it like 3,32,32."
            ) from None
        network = exactnn.load(path, self.units, input_shape=shape, logits=self.logits)
        # The domain is made for a command's first network, but holds for the others too.
        if extension(click.get_current_context().params.get("domain") or "") == ".vnnlib":
            require_units(network)
        return network if self.steps is None else exactnn.iterate(network, self.steps)

    def target(self, text: str) -> Network | str:
        """A formula stays text, and a network's file is read like any other."""
        from exactnn.formats.properties.typed_targets import is_model

        return self.load(text) if is_model(text) else text

    def reference(self, target: str | None, against: str | None) -> Network | str:
        """What --target or --against names."""
        if (target is None) == (against is None):
            raise InputError("Give either --target EXPR or --against NET.")
        return self.target(target or "") if against is None else self.load(against)


@dataclass
class Place:
    """The domain of a command, in any of the ways to give it."""

    domain: str | None
    where: tuple[str, ...]
    start: str | None
    end: str | None
    through: tuple[str, str, str] | None
    assume: tuple[str, ...] | None = None  # None for a command that takes no parameters

    @property
    def is_given(self) -> bool:
        ways = (self.domain, self.start, self.end, self.through, *self.where, *(self.assume or ()))
        return any(way is not None for way in ways)

    def on(self, inputs: Network | int) -> Domain:
        """With parameters or real constants it stays as it was typed, for the analysis to read."""
        from exactnn.formats.properties.domains import SymbolicDomain

        symbolic = SymbolicDomain((), self.shape(), self.where, self.assume or ())
        if self.assume or (self.assume is not None and not isinstance(inputs, int) and inputs.is_symbolic):
            return symbolic
        try:
            return exactnn.domain(symbolic.spec, inputs=inputs, where=self.where or None)
        except InputError:
            from exactnn.parametric.real_ends import has_real_ends

            count = inputs if isinstance(inputs, int) else inputs.inputs
            if self.assume is None or not has_real_ends(symbolic.spec, count):
                raise
            return symbolic

    def shape(self) -> Any:
        """The domain before any --where."""
        if (self.start is None) != (self.end is None):
            raise InputError("A segment has two ends; give both --from and --to.")
        if sum(way is not None for way in (self.domain, self.start, self.through)) > 1:
            raise InputError("Give only one of --domain, --from with --to, and --through.")
        if self.start is not None:
            return exactnn.segment(self.start, self.end)
        return self.domain if self.through is None else exactnn.triangle(*self.through)


def spare(path: str, kind: Output) -> str:
    """The ending of an output. It is refused, before any work, if the command line also names it otherwise."""
    values = click.get_current_context().params.values()
    words = [word for value in values for word in (value if isinstance(value, tuple) else [value])]
    if sum(isinstance(word, str) and _is_same_file(word, path) for word in words) > 1:
        raise InputError(f"{path!r} is an input of this command, or another output; choose another name.")
    return kind.require(path)


def beside(path: str | None) -> AbstractContextManager[object]:
    """If this output takes standard output, then what the block prints goes to standard error."""
    return redirect_stdout(sys.stderr) if is_standard_output(path) else nullcontext()


def _is_same_file(first: str, second: str) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def _seconds(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not value >= 0:
        raise click.BadParameter(f"{value} is not a number of seconds, 0 or more.")
    return value


_PRINTING = (
    click.option("--json", "as_json", is_flag=True, help="Print JSON, with every number exact."),
    click.option("--exact", is_flag=True, help="Print long fractions in full."),
)

printing = bundle("run", Run, *_PRINTING)

analysis = bundle(
    "run",
    Run,
    *_PRINTING,
    click.option(
        "--timeout", type=float, callback=_seconds, metavar="SECONDS", help="Give up after this long."
    ),
    click.option("--workers", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all]"),
    click.option(
        "--checkpoint", metavar="FILE", help="Keep the state of a count or search here, and resume from it."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
)

reading = bundle(
    "models",
    Models,
    click.option("--units", metavar="raw|normalized", help="The units of an .nnet file.  [default: raw]"),
    click.option("--logits", is_flag=True, help="Leave out a final softmax or sigmoid."),
    click.option(
        "--input-shape", metavar="A,B,…", help="The shape of one sample, if the model does not fix it."
    ),
    click.option("--steps", type=int, metavar="N", help="Apply the network N times: a closed loop."),
)

_PLACING = (
    click.option(
        "--domain", metavar="D", help="-1:1, or 0:1,-2:2 per input, or a .vnnlib file.  [default: all]"
    ),
    click.option("--where", multiple=True, metavar="TEXT", help='Cut the domain: "x0 + x1 <= 1".'),
    click.option("--from", "start", metavar="P", help="Start of a segment: a comma list or a .npy file."),
    click.option("--to", "end", metavar="Q", help="End of the segment."),
    click.option("--through", nargs=3, metavar="P Q R", help="The triangle of three points."),
)

placed = bundle("place", Place, *_PLACING)

placed_with_parameters = bundle(
    "place",
    Place,
    *_PLACING,
    click.option("--assume", multiple=True, metavar="TEXT", help='For all parameters with "0 < delta <= 1".'),
)

net = click.argument("net")
target = click.option("--target", metavar="EXPR", help='A function, such as "x^2" or "max(x0, x1)".')
against = click.option("--against", metavar="NET", help="A network, in place of a target.")
output = click.option("--output", type=int, metavar="K", help="Only this output, from 0.")
digits = click.option("--digits", default=12, show_default=True, help="Significant digits of an enclosure.")
