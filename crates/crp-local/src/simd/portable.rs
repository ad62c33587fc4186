//! The operations in plain Rust: for other processors, and to test the fast ones against.

use std::array::from_fn;

use bytemuck::cast;
use half::{f16, slice::HalfFloatSliceExt};

use super::Simd;

pub(super) const LANES: usize = 16;
type Vector = [u32; LANES];

#[derive(Clone, Copy)]
pub(super) struct Portable<const VNNI: bool>;

impl<const VNNI: bool> Simd for Portable<VNNI> {
    const LANES: usize = LANES;
    const IS_WIDE: bool = VNNI;
    const HAS_VNNI: bool = VNNI;
    type Vector = Vector;

    fn splat(self, bits: u32) -> Vector {
        [bits; LANES]
    }

    fn and(self, a: Vector, b: Vector) -> Vector {
        from_fn(|lane| a[lane] & b[lane])
    }

    fn xor(self, a: Vector, b: Vector) -> Vector {
        from_fn(|lane| a[lane] ^ b[lane])
    }

    fn add(self, a: Vector, b: Vector) -> Vector {
        from_fn(|lane| a[lane].wrapping_add(b[lane]))
    }

    fn shift_left(self, a: Vector, bits: usize) -> Vector {
        a.map(|lane| lane << bits)
    }

    fn shift_right(self, a: Vector, bits: usize) -> Vector {
        a.map(|lane| lane >> bits)
    }

    fn dot(self, sums: Vector, unsigned: Vector, signed: Vector) -> Vector {
        from_fn(|lane| {
            let (a, b): ([u8; 4], [i8; 4]) = (cast(unsigned[lane]), cast(signed[lane]));
            let pairs = [0, 2].map(|at| {
                i32::from(a[at]) * i32::from(b[at]) + i32::from(a[at + 1]) * i32::from(b[at + 1])
            });
            let halves: [i16; 2] = cast(sums[lane]);
            match VNNI {
                true => sums[lane].wrapping_add_signed(pairs[0] + pairs[1]),
                false => cast([0, 1].map(|half| halves[half].wrapping_add(pairs[half] as i16))),
            }
        })
    }

    fn multiply_halves(self, a: Vector, b: Vector) -> Vector {
        let [a, b]: [[u16; 2 * LANES]; 2] = cast([a, b]);
        cast::<[u16; 2 * LANES], _>(from_fn(|half| a[half].wrapping_mul(b[half])))
    }

    fn dot_halves(self, a: Vector, b: Vector) -> Vector {
        from_fn(|lane| {
            let [a, b] = [a[lane], b[lane]].map(|lane| cast::<_, [i16; 2]>(lane).map(i32::from));
            (a[0] * b[0] + a[1] * b[1]).cast_unsigned()
        })
    }

    fn to_floats(self, integers: Vector) -> Vector {
        integers.map(|lane| (lane.cast_signed() as f32).to_bits())
    }

    #[inline(always)]
    fn widen(self, values: &[f16]) -> Vector {
        let mut floats = [0.0; LANES];
        values[..LANES].convert_to_f32_slice(&mut floats);
        cast(floats)
    }

    fn multiply(self, a: Vector, b: Vector) -> Vector {
        self.multiply_add(a, b, [0; LANES])
    }

    #[inline(always)]
    fn multiply_add(self, a: Vector, b: Vector, sum: Vector) -> Vector {
        let [a, b, sum]: [[f32; LANES]; 3] = cast([a, b, sum]);
        from_fn(|lane| (a[lane] * b[lane] + sum[lane]).to_bits())
    }

    fn prefetch(self, _: *const u8) {}
}
