//! Q4_K matrix products on x86-64.
//!
//! Nearly all of a run's time is spent here. candle's AVX2 kernel widens to 32 bits after every
//! multiply; these stay in 16 bits for a whole 32-weight sub-block (8 sums of two products of
//! at most 15 × 127 reach 30,480) and apply the sub-block's scale in the one widening step.

mod avx2;
mod avx512;

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut, pod_read_unaligned};
use candle_core::{
    CpuStorage, CustomOp1, Layout, Result, Shape, Tensor, bail,
    quantized::{GgmlDType, QTensor},
};
use half::f16;
use memmap2::MmapMut;

use crate::{
    convert::q4k::{BLOCK, BLOCK_BYTES},
    fused::floats,
    parallel::{for_each_band, for_each_chunk},
};

/// Rows in a tile: two vectors of eight lanes.
const ROWS: usize = 16;
/// Strips that a thread takes at once, so that it reads memory in long runs.
const STRIPS: usize = 4;
/// Cache lines in a tile, rounded up to a multiple of four.
const LINES: usize = (size_of::<Tile>() / 64).next_multiple_of(4);

/// One block of sixteen rows, transposed so that a vector lane is a row.
/// A weight is `d * scale * nibble - dmin * minimum`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Tile {
    /// `[pair of sub-blocks][four bytes of the 32][half][row]`. As in GGUF, the low nibbles are
    /// the pair's first sub-block and the high nibbles its second.
    nibbles: [[[[u32; 8]; 2]; 8]; 4],
    /// `[sub-block][half][row]`
    scales: [[[u8; 8]; 2]; 8],
    /// `[pair of sub-blocks][half][row][which of the pair]`
    minimums: [[[[u8; 2]; 8]; 2]; 4],
    d: [[f32; 8]; 2],
    dmin: [[f32; 8]; 2],
}

/// 256 activations of one token, rounded to bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Activations {
    /// `[sub-block][four values]`
    values: [[i32; 8]; 8],
    /// The sum of each sub-block, as pairs of `i16`.
    sums: [i32; 4],
    d: f32,
}

/// A repacked matrix. One exists only on a CPU with AVX2 and FMA.
pub(crate) struct Matrix {
    /// The tiles of each strip of sixteen rows in turn.
    tiles: MmapMut,
    rows: usize,
    blocks: usize,
    kernel: Kernel,
}

/// Each needs the instructions of those before it, and all give the same result.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Kernel {
    Avx2,
    Avx512,
    Avx512Vnni,
}

impl Kernel {
    fn fastest() -> Self {
        match (is_x86_feature_detected!("avx512bw"), is_x86_feature_detected!("avx512vnni")) {
            (true, true) => Self::Avx512Vnni,
            (true, false) => Self::Avx512,
            (false, _) => Self::Avx2,
        }
    }
}

impl Matrix {
    /// `None` where this kernel does not apply.
    pub(super) fn repack(weight: &QTensor) -> Result<Option<Self>> {
        let (rows, columns) = weight.shape().dims2()?;
        let applies = weight.dtype() == GgmlDType::Q4K
            && weight.device().is_cpu()
            && rows % ROWS == 0
            && columns > 0
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma");
        if !applies {
            return Ok(None);
        }
        let (blocks, bytes) = (columns / BLOCK, weight.data()?);
        let mut tiles = MmapMut::map_anon(rows / ROWS * blocks * size_of::<Tile>())?;
        // Every token reads every tile, and huge pages spare it most TLB misses. It is only advice.
        #[cfg(target_os = "linux")]
        tiles.advise(memmap2::Advice::HugePage).ok();
        for_each_chunk(cast_slice_mut::<u8, Tile>(&mut tiles), blocks, |strip, tiles| {
            for (block, tile) in tiles.iter_mut().enumerate() {
                for row in 0..ROWS {
                    tile.set_row(
                        row,
                        &bytes[((strip * ROWS + row) * blocks + block) * BLOCK_BYTES..]
                            [..BLOCK_BYTES],
                    );
                }
            }
        });
        Ok(Some(Self { tiles, rows, blocks, kernel: Kernel::fastest() }))
    }

    pub(super) fn forward(&self, input: &Tensor) -> Result<Tensor> {
        input.contiguous()?.apply_op1_no_bwd(self)
    }
}

impl CustomOp1 for Matrix {
    fn name(&self) -> &'static str {
        "q4k product"
    }

    #[allow(unsafe_code)]
    fn cpu_fwd(&self, input: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (tokens, columns) = layout.shape().dims2()?;
        if tokens == 0 || columns != self.blocks * BLOCK {
            bail!(
                "cannot multiply {:?} by a matrix of {} columns",
                layout.shape(),
                self.blocks * BLOCK
            );
        }
        let values = floats(input, layout)?;
        // Each block of every token in turn, as the kernels read them.
        let mut activations = vec![Activations::zeroed(); self.blocks * tokens];
        for_each_chunk(&mut activations, tokens, |block, rounded| {
            for (rounded, token) in rounded.iter_mut().zip(values.chunks(columns)) {
                // SAFETY: `repack` saw AVX2 and FMA before it made `self`.
                *rounded = unsafe { round(&token[block * BLOCK..][..BLOCK]) };
            }
        });
        let mut output = vec![0f32; tokens * self.rows];
        for_each_band(&mut output, self.rows, STRIPS * ROWS, |band, rows| {
            let tiles = &cast_slice::<u8, Tile>(&self.tiles)[band * STRIPS * self.blocks..];
            let mut sums = vec![[0f32; ROWS]; tokens];
            for (strip, tiles) in tiles.chunks(self.blocks).take(STRIPS).enumerate() {
                // SAFETY: `repack` saw the features of the kernel that it chose.
                match self.kernel {
                    Kernel::Avx512Vnni => unsafe {
                        avx512::multiply_strip_vnni(tiles, &activations, &mut sums)
                    },
                    Kernel::Avx512 => unsafe {
                        avx512::multiply_strip(tiles, &activations, &mut sums)
                    },
                    Kernel::Avx2 => unsafe { avx2::multiply_strip(tiles, &activations, &mut sums) },
                }
                for (row, sums) in rows.iter_mut().zip(&mut sums) {
                    row.as_chunks_mut().0[strip] = std::mem::take(sums);
                }
            }
        });
        Ok((CpuStorage::F32(output), (tokens, self.rows).into()))
    }
}

impl Tile {
    /// Writing is bound by memory, so the next tile is fetched, a quarter at a time, while this
    /// one is used.
    #[inline]
    #[target_feature(enable = "sse")]
    fn prefetch_next(&self, quarter: usize) {
        let ahead = std::ptr::from_ref(self).wrapping_add(1).cast::<[i8; 64]>();
        for line in 0..LINES / 4 {
            _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(quarter * (LINES / 4) + line).cast());
        }
    }

    fn set_row(&mut self, row: usize, block: &[u8]) {
        let (half, lane) = (row / 8, row % 8);
        self.d[half][lane] = f16::from_le_bytes([block[0], block[1]]).to_f32();
        self.dmin[half][lane] = f16::from_le_bytes([block[2], block[3]]).to_f32();
        let packed = &block[4..16];
        for sub in 0..8 {
            let (scale, minimum) = match sub {
                ..4 => (packed[sub] & 63, packed[sub + 4] & 63),
                _ => (
                    (packed[sub + 4] & 15) | (packed[sub - 4] >> 6 << 4),
                    (packed[sub + 4] >> 4) | (packed[sub] >> 6 << 4),
                ),
            };
            self.scales[sub][half][lane] = scale;
            self.minimums[sub / 2][half][lane][sub % 2] = minimum;
        }
        for (index, four) in block[16..].chunks_exact(4).enumerate() {
            self.nibbles[index / 8][index % 8][half][lane] = pod_read_unaligned(four);
        }
    }
}

#[target_feature(enable = "avx2,fma")]
fn round(block: &[f32]) -> Activations {
    // Magnitudes order as their bits do, and an integer maximum vectorises.
    let largest =
        f32::from_bits(block.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())));
    let to_byte = if largest > 0.0 { 127.0 / largest } else { 0.0 };
    let mut rounded = Activations { d: largest / 127.0, ..Activations::zeroed() };
    let bytes: &mut [i8] = cast_slice_mut(&mut rounded.values);
    for (byte, value) in bytes.iter_mut().zip(block) {
        // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
        *byte = (value * to_byte + 12_582_912.0).to_bits() as i8;
    }
    let sums: &mut [i16] = cast_slice_mut(&mut rounded.sums);
    for (sum, sub_block) in sums.iter_mut().zip(bytes.chunks_exact(32)) {
        *sum = sub_block.iter().map(|&byte| i16::from(byte)).sum();
    }
    rounded
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::tiny_model::noise;

    fn assert_close_to_float_product(weight: &Tensor, input: &Tensor) {
        let weight = QTensor::quantize(weight, GgmlDType::Q4K).unwrap();
        let Some(mut matrix) = Matrix::repack(&weight).unwrap() else {
            assert!(!is_x86_feature_detected!("avx2") || !is_x86_feature_detected!("fma"));
            return;
        };
        let expected =
            input.matmul(&weight.dequantize(&Device::Cpu).unwrap().t().unwrap()).unwrap();
        let largest =
            |tensor: Tensor| tensor.abs().unwrap().max_all().unwrap().to_scalar::<f32>().unwrap();
        let error = largest((matrix.forward(input).unwrap() - &expected).unwrap());
        assert!(error < 0.01 * largest(expected), "off by {error}");

        let widest = matrix.forward(input).unwrap();
        for kernel in
            [Kernel::Avx2, Kernel::Avx512].into_iter().filter(|kernel| *kernel < Kernel::fastest())
        {
            matrix.kernel = kernel;
            assert_eq!(largest((matrix.forward(input).unwrap() - &widest).unwrap()), 0.0);
        }
    }

    #[test]
    fn agrees_with_the_float_product_for_every_batch_remainder() {
        for tokens in (1..=9).chain([33]) {
            assert_close_to_float_product(&noise(80, 512, 1), &noise(tokens, 512, 2));
        }
    }

    #[test]
    fn the_largest_values_do_not_overflow() {
        let ones = Tensor::ones((16, 256), candle_core::DType::F32, &Device::Cpu).unwrap();
        // All at the top of their range but for one in each sub-block, which sets the bottom.
        let highest =
            Tensor::from_iter((0..16 * 256).map(|at| f32::from(at % 32 > 0)), &Device::Cpu)
                .unwrap()
                .reshape((16, 256))
                .unwrap();
        assert_close_to_float_product(&highest, &ones);
        assert_close_to_float_product(&highest, &ones.neg().unwrap());
    }
}
