"""The rules by which `benchmarks.compiled_cost` counts, on a very small program."""

import pytest

from benchmarks.hlo_cost import step_kernels

HLO = """HloModule step

%takes (all: f32[10,8]) -> f32[2,8] {
  %all = f32[10,8]{1,0} parameter(0)
  %negated = f32[10,8]{1,0} negate(%all)
  ROOT %two = f32[2,8]{1,0} slice(%negated), slice={[0:2], [0:8]}
}

%stores (stack: f32[10,8], row: bf16[1,8]) -> f32[10,8] {
  %stack = f32[10,8]{1,0} parameter(0)
  %row = bf16[1,8]{1,0} parameter(1)
  %wide = f32[1,8]{1,0} convert(%row)
  ROOT %stored = f32[10,8]{1,0} dynamic-update-slice(%stack, %wide, %i, %j)
}

%inner (p: f32[10,8]) -> f32[10,8] {
  %p = f32[10,8]{1,0} parameter(0)
  %r = bf16[1,8]{1,0} constant({...})
  ROOT %store = f32[10,8]{1,0} fusion(%p, %r), kind=kLoop, calls=%stores
}

%body (x: f32[10,8]) -> f32[10,8] {
  %x = f32[10,8]{1,0} parameter(0)
  %take = f32[2,8]{1,0} fusion(%x), kind=kLoop, calls=%takes, metadata={op_name="a/stem"}
  %conv = (f32[2,8]{1,0}, u8[4096]{0}) custom-call(%x, %take), feature_group_count=2
  ROOT %loop = f32[10,8]{1,0} while(%x), condition=%done, body=%inner, TRIPS
}

%done (y: f32[10,8]) -> pred[] {
  ROOT %no = pred[] constant(false)
}

ENTRY %main (start: f32[10,8]) -> f32[10,8] {
  %start = f32[10,8]{1,0} parameter(0)
  %once = f32[10,8]{1,0} copy(%start)
  ROOT %steps = f32[10,8]{1,0} while(%once), condition=%done, body=%body
}
"""


def test_a_kernel_moves_what_it_takes_and_a_loop_counts_each_trip():
    found = step_kernels(HLO.replace("TRIPS", 'backend_config={"known_trip_count":{"n":"3"}}'))
    assert [(k.name, k.origin, k.bytes, k.launches, k.is_grouped) for k in found] == [
        ("take", "a/stem", 64 + 64, 1, False),
        ("conv", "", 320 + 64 + 64, 1, True),
        ("store", "", 16 + 32, 3, False),
    ]


def test_an_inner_loop_of_unknown_length_is_not_counted_as_one_trip():
    with pytest.raises(ValueError, match="no known length"):
        step_kernels(HLO)
