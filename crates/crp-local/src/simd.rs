//! The vector operations that the kernels are written in, and the choice among their instruction sets.
//!
//! A kernel is written once, over [`Simd`]. It and all that it calls must be `#[inline(always)]`, and
//! have no closure in a hot loop: only what is inlined into an entry point gets that point's instructions.

mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

use bytemuck::Pod;
use half::f16;

use self::portable::Portable;

/// The most lanes that any set has.
pub(crate) const MAX_LANES: usize = 32;

/// Having a value proves that the processor has the instructions.
pub(crate) trait Simd: Copy {
    const LANES: usize;
    /// Whether there are 32 registers rather than 16.
    const IS_WIDE: bool;
    /// Whether [`dot`](Self::dot) adds in 32 bits.
    const HAS_VNNI: bool;
    /// Lanes of 32 bits, which each operation takes as integers or as floats.
    type Vector: Pod;

    fn splat(self, bits: u32) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shift_left(self, a: Self::Vector, bits: usize) -> Self::Vector;
    fn shift_right(self, a: Self::Vector, bits: usize) -> Self::Vector;
    /// Adds the products of each lane's four bytes. Without VNNI a lane is two wrapping sums of 16 bits, one
    /// for each pair of bytes, and a pair's products must fit in 16 bits.
    fn dot(self, sums: Self::Vector, unsigned: Self::Vector, signed: Self::Vector) -> Self::Vector;
    /// The low 16 bits of the product of each half of a lane.
    fn multiply_halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The sum of the products of each lane's two signed halves.
    fn dot_halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    fn to_floats(self, integers: Self::Vector) -> Self::Vector;
    /// The first `LANES` of `values`, as floats.
    fn widen(self, values: &[f16]) -> Self::Vector;
    fn multiply(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn multiply_add(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector;

    /// Only a hint, so any address will do.
    fn prefetch(self, address: *const u8);

    /// The bits of `mask`, from `a` shifted right.
    #[inline(always)]
    fn field(self, a: Self::Vector, shift: usize, mask: u32) -> Self::Vector {
        self.and(self.shift_right(a, shift), self.splat(mask))
    }
}

pub(crate) trait Kernel {
    fn run<S: Simd>(self, simd: S);
}

/// An instruction set that this processor has.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Instructions {
    Portable,
    /// The same, with the sums of AVX-512 and VNNI.
    #[cfg(test)]
    PortableVnni,
    #[cfg(target_arch = "x86_64")]
    X86(x86::Set),
}

impl Instructions {
    /// The fastest is last.
    pub(crate) fn available() -> Vec<Self> {
        let sets = std::iter::once(Self::Portable);
        #[cfg(target_arch = "x86_64")]
        let sets = sets.chain(x86::Set::available().map(Self::X86));
        sets.collect()
    }

    /// The one that `CRP_SIMD` names, if the processor has it, or else the fastest.
    pub(crate) fn chosen() -> Self {
        static CHOSEN: LazyLock<Instructions> = LazyLock::new(|| {
            let (name, sets) = (std::env::var("CRP_SIMD").ok(), Instructions::available());
            let named = sets.iter().find(|set| Some(set.name()) == name.as_deref());
            named.or(sets.last()).copied().unwrap_or(Instructions::Portable)
        });
        *CHOSEN
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            #[cfg(test)]
            Self::PortableVnni => "portable-vnni",
            #[cfg(target_arch = "x86_64")]
            Self::X86(set) => set.name(),
        }
    }

    pub(crate) fn lanes(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::X86(set) => set.lanes(),
            _ => portable::LANES,
        }
    }

    pub(crate) fn run(self, kernel: impl Kernel) {
        match self {
            Self::Portable => kernel.run(Portable::<false>),
            #[cfg(test)]
            Self::PortableVnni => kernel.run(Portable::<true>),
            #[cfg(target_arch = "x86_64")]
            Self::X86(set) => set.run(kernel),
        }
    }
}
