"""The sizes of one convolution, with every attribute spelled out for every axis."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from npu_ops.core.boxes import Box, Region, Span, cdiv

PAD_MODES = ("SPECIFIC", "VALID", "SAME", "SAME_UPPER", "SAME_LOWER")
MOST_BOXES = 1024  # a dilated window of more pieces than this is given as its hull

Sizes = tuple[int, ...]

_FIELDS = {
    "out": ("orgDo", "orgHo", "orgWo"),
    "size": ("orgDi", "orgHi", "orgWi"),
    "kernel": ("kernelD", "kernelH", "kernelW"),
    "stride": ("strideD", "strideH", "strideW"),
    "dilation": ("dilationD", "dilationH", "dilationW"),
    "before": ("padHead", "padTop", "padLeft"),
    "after": ("padTail", "padBottom", "padRight"),
}


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """Each tuple has one entry for each spatial axis: (D,) H, W."""

    batch: int
    in_channels: int
    out_channels: int
    groups: int
    size: Sizes
    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    before: Sizes  # padding: (head,) top, left
    after: Sizes  # (tail,) bottom, right

    @property
    def axes(self) -> str:
        return "DHW"[-len(self.size) :]

    @cached_property
    def reach(self) -> Sizes:
        """The extent of the dilated kernel: 3 taps at dilation 2 reach over 5 elements."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation, strict=True))

    @property
    def padded(self) -> Sizes:
        return tuple(map(sum, zip(self.before, self.size, self.after, strict=True)))

    @cached_property
    def slack(self) -> Sizes:
        """The padded input less the kernel's reach; negative where the window does not fit."""
        return tuple(size - reach for size, reach in zip(self.padded, self.reach, strict=True))

    @cached_property
    def out(self) -> Sizes:
        """trunc(slack / stride) + 1. The vendor divides as C does, toward zero."""
        axes = zip(self.slack, self.stride, strict=True)
        return tuple((n // s if n >= 0 else cdiv(n, s)) + 1 for n, s in axes)

    @property
    def out_shape(self) -> Sizes:
        return (self.batch, self.out_channels, *self.out)

    @property
    def pads(self) -> Sizes:
        """The vendor's order: (head, tail,) top, bottom, left, right."""
        return tuple(pad for pair in zip(self.before, self.after, strict=True) for pad in pair)

    @property
    def area(self) -> int:
        """Hi * Wi."""
        return self.size[-2] * self.size[-1]

    @property
    def has_window_in_border(self) -> bool:
        axes = zip(self.before, self.after, self.reach, strict=True)
        return any(max(before, after) >= reach for before, after, reach in axes)

    @property
    def group_inputs(self) -> int:
        return self.in_channels // self.groups

    @property
    def group_outputs(self) -> int:
        return self.out_channels // self.groups

    @property
    def terms(self) -> int:
        """Products in one output's sum."""
        return self.group_inputs * prod(self.kernel)

    @property
    def tiling_fields(self) -> dict[str, int]:
        """The tiling data that only repeats the call, by the vendor's names."""
        fields = {"orgCi": self.in_channels, "orgCo": self.out_channels, "groups": self.groups}
        for attribute, names in _FIELDS.items():
            fields.update(zip(names[-len(self.size) :], getattr(self, attribute), strict=True))
        return fields

    def as_3d(self) -> "Geometry":
        """A 2-D convolution is a 3-D one of depth 1."""
        if len(self.size) == 3:
            return self
        return replace(
            self,
            size=(1, *self.size),
            kernel=(1, *self.kernel),
            stride=(1, *self.stride),
            dilation=(1, *self.dilation),
            before=(0, *self.before),
            after=(0, *self.after),
        )

    def window(self, axis: int, outputs: Span) -> Span:
        """The input positions under a run of outputs on one spatial axis, border included."""
        start, stop = (at * self.stride[axis] - self.before[axis] for at in outputs)
        return start, stop - self.stride[axis] + self.reach[axis]

    def taps(self, axis: int, output: int, kernel: Span) -> range:
        """The real input positions that some of one output's taps land on."""
        start, step = self.window(axis, (output, output + 1))[0], self.dilation[axis]
        first = max(kernel[0], cdiv(-start, step))
        return range(start + first * step, min(start + kernel[1] * step, self.size[axis]), step)

    def channels_read(self, outputs: Span) -> Span:
        first, stop = outputs[0] // self.group_outputs, cdiv(outputs[1], self.group_outputs)
        return first * self.group_inputs, stop * self.group_inputs

    def sources(self, box: Box) -> Region:
        """The elements of x that a box of outputs reads; exact for a single output."""
        region: list[Box] = [(box[0], self.channels_read(box[1]))]
        for axis, (start, stop) in enumerate(box[2:]):
            low, high = self.window(axis, (start, stop))
            spans = [(max(low, 0), min(high, self.size[axis]))]
            if stop == start + 1:
                taps = self.taps(axis, start, (0, self.kernel[axis]))
                spans = tap_spans(taps, MOST_BOXES // max(len(region), 1))
            region = [(*part, span) for part in region for span in spans if span[0] < span[1]]
        return tuple(region)


def tap_spans(taps: range, most: int = MOST_BOXES) -> list[Span]:
    """tap_spans(range(1, 6, 2)) is [(1, 2), (3, 4), (5, 6)]; neighbours make one span."""
    if not taps:
        return []
    if taps.step == 1 or taps[most:]:
        return [(taps[0], taps[-1] + 1)]
    return [(tap, tap + 1) for tap in taps]


def mode_pads(mode: str, size: int, reach: int, stride: int) -> tuple[int, int]:
    """One axis's padding under a pad mode: 8 elements, reach 3, stride 2 is (0, 1) for SAME."""
    if mode == "VALID":
        return 0, 0
    total = max(0, (cdiv(size, stride) - 1) * stride + reach - size)
    small, large = total // 2, total - total // 2
    return (large, small) if mode == "SAME_LOWER" else (small, large)
