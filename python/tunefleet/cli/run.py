"""`tunefleet run`: quantised inference on VTA."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tunefleet.cli import options
from tunefleet.cli import output as printing
from tunefleet.cli.sources import default_log
from tunefleet.errors import UsageError
from tunefleet.units import duration

if TYPE_CHECKING:
    from tunefleet.models import Inference

_MAX_LABEL_BYTES = 64 << 20
_DATA = "An image, a folder of images, or a .npy batch; may be repeated."


@click.command()
@click.argument("model", type=options.PATH)
@click.option("--target", type=click.Choice(["vta"]), default="vta", help="What runs it.")
@click.option("--input", "inputs", type=options.PATH, multiple=True, help=_DATA)
@click.option(
    "--calibrate", type=options.PATH, multiple=True, help="As --input, which is the default."
)
@click.option("--log", type=options.PATH, help="From tune; default: NAME.log if it exists.")
@click.option("--output", type=options.PATH, help="Write the first output here, as .npy.")
@click.option("--save", type=options.PATH, help="Write the built network to this one file.")
@click.option("--verify", is_flag=True, help="Check VTA's layers against NumPy.")
@click.option("--top", type=click.IntRange(0), default=5, help="How many classes to print.")
@click.option("--labels", type=options.PATH, help="The classes' names, one a line.")
@options.input_shape
@click.option("--mean", metavar="R,G,B", help="Default: ImageNet's.")
@click.option("--std", metavar="R,G,B", help="Default: ImageNet's.")
@click.option("--crop", type=float, help="Of an image, to keep; default: 0.875.")
@options.tracker
@options.key
@options.token_file
@options.json
def run(
    model: Path,
    target: str,
    inputs: tuple[Path, ...],
    calibrate: tuple[Path, ...],
    log: Path | None,
    output: Path | None,
    save: Path | None,
    verify: bool,
    top: int,
    labels: Path | None,
    input_shape: str | None,
    mean: str | None,
    std: str | None,
    crop: float | None,
    tracker: str | None,
    key: str | None,
    token_file: Path | None,
    json: bool,
) -> None:
    """Quantise a network and run it on VTA: the simulator, or a tracker's board.

    MODEL is an ONNX model, or a network that --save wrote.
    """
    from tunefleet import models
    from tunefleet.models.built import is_saved
    from tunefleet.models.images import Samples

    if not inputs and (output or verify or not save):
        raise UsageError("give something to run it on, with --input")
    if not inputs and not calibrate and not is_saved(model):
        raise UsageError("give a few samples to quantise it on, with --calibrate")
    for path in filter(None, (output, save)):
        if not path.parent.is_dir() or path.is_dir() or path.resolve() == model.resolve():
            raise UsageError(f"cannot write {path}: name a new file in a folder that exists")
    runner = options.runner_for(tracker, key, token_file) if tracker or key else None
    if is_saved(model):
        if any((calibrate, log, labels, input_shape, mean, std, crop)):
            raise UsageError(f"{model} is built already; options for building need the ONNX file")
        network = models.load(model, runner)
    else:
        if log is None and default_log(str(model)).is_file():
            log = default_log(str(model))
        given = {
            "mean": options.numbers(mean, float),
            "std": options.numbers(std, float),
            "crop": crop,
        }
        pixels: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        preprocessing = models.Preprocessing(**pixels)
        graph = models.read_onnx(model, options.numbers(input_shape, int))
        if inputs:  # A wrong one is reported now, and not after the build.
            Samples(inputs, graph.input_shape[1:], preprocessing)
        network = models.build(
            graph,
            calibrate or inputs,
            log=log,
            runner=runner,
            preprocessing=preprocessing,
            labels=_lines(labels) if labels else None,
        )
        if not calibrate:
            _say("calibrated on the input itself; for other inputs, give --calibrate")
    with network:
        if save:
            network.save(save)
            _say(f"saved the network to {save}")
        if not inputs:
            return
        inference = network.run(inputs)
        verified = network.verify(inputs) if verify else None
    if output:
        _write_array(output, inference.output)
    if json:
        printing.print_json(_as_json(inference, top) | {"verified_layers": verified})
        return
    _print_layers(inference)
    if verify:
        print(f"verified: all {verified} layers on VTA equal NumPy's, bit for bit")
    _print_classes(inference, top)


def _say(text: str) -> None:
    print(f"tunefleet: {text}", file=sys.stderr)


def _lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > _MAX_LABEL_BYTES:
            raise UsageError(f"{path} exceeds 64 MiB; --labels takes a class's name on each line")
        return [line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()]
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path} as UTF-8 text: {error}") from None


def _write_array(path: Path, array: Any) -> None:
    import numpy as np

    try:
        with path.open("wb") as file:
            np.save(file, array)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _as_json(inference: "Inference", top: int) -> dict[str, object]:
    guesses = zip(inference.inputs, inference.top(top), strict=True)
    return {
        "machine": inference.machine,
        "results": [{"input": name, "top": [g._asdict() for g in best]} for name, best in guesses],
        "layers": [layer._asdict() for layer in inference.layers],
        "runs": [each._asdict() for each in inference.runs],
    }


def _time(seconds: float, modelled: bool) -> str:
    return f"{duration(seconds)} ({'modelled' if modelled else 'measured'})"


def _print_layers(inference: "Inference") -> None:
    rows = [
        [name, kind, "x".join(map(str, shape)), device, _time(seconds, modelled), note]
        for name, kind, shape, device, seconds, modelled, note in inference.layers
    ]
    printing.print_table(
        ["layer", "kind", "output", "on", "time", "schedule, or why the CPU"], rows
    )
    runs, on_cpu = inference.runs, [layer for layer in inference.layers if layer.device == "cpu"]
    seconds = _time(sum(each.seconds for each in runs), all(each.modelled for each in runs))
    print(
        f"\nvta: {seconds} for {sum(each.layers for each in runs)} layers in {len(runs)} "
        f"run{'s' * (len(runs) != 1)} on {inference.machine}"
    )
    print(f"cpu: {_time(sum(layer.seconds for layer in on_cpu), False)} for {len(on_cpu)} layers")


def _print_classes(inference: "Inference", top: int) -> None:
    for name, guesses in zip(inference.inputs, inference.top(top), strict=True):
        if guesses:
            print(f"\n{name}")
            rows = [[guess.index, f"{guess.probability:.1%}", guess.label] for guess in guesses]
            printing.print_table(["class", "probability", "label"], rows)
