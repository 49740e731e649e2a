"""A shape and dtype check of four fields, against `jaxtyped` with beartype."""

from beartype import beartype
from jaxtyping import Bool, Float32, Int64, UInt8, jaxtyped
from torch import Tensor

from benchmarks.harness import duration, interleaved, per_call, table
from typedata import Schema, field


class Scene(Schema, ragged="h w n"):
    """Its options turn off the rules on values, which jaxtyping does not check."""

    image: UInt8[Tensor, "3 h w"]
    boxes: Float32[Tensor, "n 4"] = field(finite=False)
    labels: Int64[Tensor, "n"] = field(pad=0)
    mask: Bool[Tensor, "h w"]


@jaxtyped(typechecker=beartype)
def by_jaxtyping(
    image: UInt8[Tensor, "3 h w"],
    boxes: Float32[Tensor, "n 4"],
    labels: Int64[Tensor, "n"],
    mask: Bool[Tensor, "h w"],
):  # With a return annotation it would check the arguments twice.
    pass


def main() -> None:
    samples = [dict(Scene.example(seed)) for seed in range(50)] * 40
    arguments = [tuple(sample.values()) for sample in samples]
    measure = Scene.__compiled__.checker.measure
    assert all(map(measure, samples))
    runs = {
        "`jaxtyped` with beartype": per_call(lambda values: by_jaxtyping(*values), arguments),
        "Our check of shapes and dtypes alone": per_call(measure, samples),
        "`Scene.validate`, which also builds the sample": per_call(Scene.validate, samples),
    }
    times = interleaved(runs, 31)
    theirs = next(iter(times.values()))
    rows = [[name, duration(time), f"{theirs / time:.1f}x"] for name, time in times.items()]
    table("Shapes and dtypes of four fields", ["Check", "A sample", "Ratio"], rows)


if __name__ == "__main__":
    main()
