//! The operations on AVX2 and AVX-512, each with or without VNNI. A vector is two registers, so that a
//! value which is broadcast serves twice.
#![allow(unsafe_code)]

use std::arch::{asm, x86_64::*};

use bytemuck::{Pod, Zeroable, cast};
use half::f16;

use super::{Kernel, Simd};

/// One is made only for instructions that were detected.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Set {
    is_wide: bool,
    has_vnni: bool,
}

impl Set {
    /// The fastest is last.
    pub(super) fn available() -> impl Iterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        let avx512 = avx2
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        let sets = [
            (avx2, false, false),
            (avx2 && is_x86_feature_detected!("avxvnni"), false, true),
            (avx512, true, false),
            (avx512 && is_x86_feature_detected!("avx512vnni"), true, true),
        ];
        sets.into_iter()
            .filter(|set| set.0)
            .map(|(_, is_wide, has_vnni)| Self { is_wide, has_vnni })
    }

    pub(super) fn name(self) -> &'static str {
        match (self.is_wide, self.has_vnni) {
            (false, false) => "avx2",
            (false, true) => "avx2-vnni",
            (true, false) => "avx512",
            (true, true) => "avx512-vnni",
        }
    }

    pub(super) fn lanes(self) -> usize {
        if self.is_wide { Avx512::<false>::LANES } else { Avx2::<false>::LANES }
    }

    pub(super) fn run(self, kernel: impl Kernel) {
        // SAFETY: `available` saw the features that each of these enables.
        unsafe {
            match (self.is_wide, self.has_vnni) {
                (false, false) => on_avx2(kernel),
                (false, true) => on_avx2_vnni(kernel),
                (true, false) => on_avx512(kernel),
                (true, true) => on_avx512_vnni(kernel),
            }
        }
    }
}

#[target_feature(enable = "avx2,fma,f16c")]
fn on_avx2(kernel: impl Kernel) {
    kernel.run(Avx2::<false>)
}

#[target_feature(enable = "avx2,fma,f16c,avxvnni")]
fn on_avx2_vnni(kernel: impl Kernel) {
    kernel.run(Avx2::<true>)
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl")]
fn on_avx512(kernel: impl Kernel) {
    kernel.run(Avx512::<false>)
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
fn on_avx512_vnni(kernel: impl Kernel) {
    kernel.run(Avx512::<true>)
}

/// `$body` for each of the two registers of the vectors that are named.
macro_rules! on_both {
    ($pair:ident, $($name:ident),+ => $body:expr) => {
        // SAFETY: only the entry points above make a value of the type that this is a method of.
        unsafe { $pair([{ $(let $name = $name.0[0];)+ $body }, { $(let $name = $name.0[1];)+ $body }]) }
    };
}

/// The two widths differ only in the names of their instructions.
macro_rules! width {
    (
        $name:ident, $pair:ident, $register:ty, $lanes:literal, $feature:literal, $class:ident;
        $splat:ident, $and:ident, $xor:ident, $add:ident, $left:ident, $right:ident,
        $dot:ident, $dot_bytes:ident, $add_halves:ident, $multiply_halves:ident, $dot_halves:ident,
        $to_floats:ident, $widen:ident, $multiply:ident, $multiply_add:ident, $as_floats:ident, $as_bits:ident
    ) => {
        #[derive(Clone, Copy)]
        struct $name<const VNNI: bool>;

        #[derive(Clone, Copy)]
        #[repr(transparent)]
        struct $pair([$register; 2]);

        // SAFETY: any bits are a register's, and it has no padding.
        unsafe impl Zeroable for $pair {}
        unsafe impl Pod for $pair {}

        impl $pair {
            /// Keeps the compiler from regrouping a chain of additions, which spills the sums from their registers.
            #[inline]
            #[target_feature(enable = $feature)]
            fn in_order(mut sum: $register) -> $register {
                // SAFETY: it has no instructions.
                unsafe { asm!("/* {0} */", inout($class) sum, options(pure, nomem, nostack, preserves_flags)) };
                sum
            }
        }

        impl<const VNNI: bool> Simd for $name<VNNI> {
            const LANES: usize = $lanes;
            const IS_WIDE: bool = $lanes == 32;
            const HAS_VNNI: bool = VNNI;
            type Vector = $pair;

            #[inline(always)]
            fn splat(self, bits: u32) -> $pair {
                // SAFETY: as in `on_both`.
                $pair([unsafe { $splat(bits.cast_signed()) }; 2])
            }

            #[inline(always)]
            fn and(self, a: $pair, b: $pair) -> $pair {
                on_both!($pair, a, b => $and(a, b))
            }

            #[inline(always)]
            fn xor(self, a: $pair, b: $pair) -> $pair {
                on_both!($pair, a, b => $xor(a, b))
            }

            #[inline(always)]
            fn add(self, a: $pair, b: $pair) -> $pair {
                on_both!($pair, a, b => $add(a, b))
            }

            #[inline(always)]
            fn shift_left(self, a: $pair, bits: usize) -> $pair {
                on_both!($pair, a => $left(a, $splat(bits as i32)))
            }

            #[inline(always)]
            fn shift_right(self, a: $pair, bits: usize) -> $pair {
                on_both!($pair, a => $right(a, $splat(bits as i32)))
            }

            #[inline(always)]
            fn dot(self, sums: $pair, unsigned: $pair, signed: $pair) -> $pair {
                on_both!($pair, sums, unsigned, signed => match VNNI {
                    true => $dot(sums, unsigned, signed),
                    false => $pair::in_order($add_halves(sums, $dot_bytes(unsigned, signed))),
                })
            }

            #[inline(always)]
            fn multiply_halves(self, a: $pair, b: $pair) -> $pair {
                on_both!($pair, a, b => $multiply_halves(a, b))
            }

            #[inline(always)]
            fn dot_halves(self, a: $pair, b: $pair) -> $pair {
                on_both!($pair, a, b => $dot_halves(a, b))
            }

            #[inline(always)]
            fn to_floats(self, integers: $pair) -> $pair {
                on_both!($pair, integers => $as_bits($to_floats(integers)))
            }

            #[inline(always)]
            fn widen(self, values: &[f16]) -> $pair {
                let halves = (values[..$lanes].as_chunks::<{ $lanes / 2 }>().0,);
                on_both!($pair, halves => $as_bits($widen(cast(halves))))
            }

            #[inline(always)]
            fn multiply(self, a: $pair, b: $pair) -> $pair {
                on_both!($pair, a, b => $as_bits($multiply($as_floats(a), $as_floats(b))))
            }

            #[inline(always)]
            fn multiply_add(self, a: $pair, b: $pair, sum: $pair) -> $pair {
                on_both!($pair, a, b, sum => $as_bits($multiply_add($as_floats(a), $as_floats(b), $as_floats(sum))))
            }

            #[inline(always)]
            fn prefetch(self, address: *const u8) {
                // SAFETY: it reads nothing, and every x86-64 has it.
                unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
            }
        }
    };
}

width!(
    Avx2, Pair256, __m256i, 16, "avx2", ymm_reg;
    _mm256_set1_epi32, _mm256_and_si256, _mm256_xor_si256, _mm256_add_epi32, _mm256_sllv_epi32, _mm256_srlv_epi32,
    _mm256_dpbusd_avx_epi32, _mm256_maddubs_epi16, _mm256_add_epi16, _mm256_mullo_epi16, _mm256_madd_epi16,
    _mm256_cvtepi32_ps, _mm256_cvtph_ps, _mm256_mul_ps, _mm256_fmadd_ps, _mm256_castsi256_ps, _mm256_castps_si256
);

width!(
    Avx512, Pair512, __m512i, 32, "avx512f", zmm_reg;
    _mm512_set1_epi32, _mm512_and_si512, _mm512_xor_si512, _mm512_add_epi32, _mm512_sllv_epi32, _mm512_srlv_epi32,
    _mm512_dpbusd_epi32, _mm512_maddubs_epi16, _mm512_add_epi16, _mm512_mullo_epi16, _mm512_madd_epi16,
    _mm512_cvtepi32_ps, _mm512_cvtph_ps, _mm512_mul_ps, _mm512_fmadd_ps, _mm512_castsi512_ps, _mm512_castps_si512
);
