//! `gridstride.h` in Rust. That file says what each field means.
#![allow(missing_docs)]

use std::ffi::{c_char, c_void};
use std::{ptr, slice};

use crate::{DType, DeviceId};

// Shapes and strides cross as they are.
const _: () = assert!(size_of::<usize>() == size_of::<i64>());

pub const ABI_VERSION: u32 = 1;
pub const ENTRY: &str = "gridstride_library";
pub const HEADER: &str = include_str!("../include/gridstride.h");

pub type Status = i32;
pub const OK: Status = 0;
pub const FAILED: Status = 1;
pub const BAD_SHAPE: Status = 2;
pub const BAD_DTYPE: Status = 3;
pub const BAD_VALUE: Status = 4;

pub const CONSTANT: u32 = 1 << 0;
pub const SAVED: u32 = 1 << 1;
pub const ZEROED: u32 = 1 << 2;
pub const OPTIONAL: u32 = 1 << 3;
pub const MUTATED: u32 = 1 << 4;
pub const COMMON: u32 = 1 << 5;
pub const STRIDED: u32 = 1 << 6;
pub const HIDDEN: u32 = 1 << 7;
pub const SIZED_AT_RUN_TIME: u32 = 1 << 8;

/// All flags of arguments, and all dtypes, that version 1 has. A later one must keep a set of its own.
pub const FIRST_FLAGS: u32 = (1 << 9) - 1;
pub const FIRST_DTYPES: u32 = (1 << 15) - 1;

pub const RANDOM: u64 = 1;
pub const FAST_MATH: u32 = 1;
/// -1, as an extent.
pub const UNKNOWN: usize = usize::MAX;

/// In the order of their bits, each with DLPack's code.
const DTYPES: [(DType, u8); 15] = {
    use DType::*;
    let (int, uint, float, bfloat, complex, bool) = (0, 1, 2, 4, 5, 6);
    [
        (Bool, bool),
        (I8, int),
        (I16, int),
        (I32, int),
        (I64, int),
        (U8, uint),
        (U16, uint),
        (U32, uint),
        (U64, uint),
        (F16, float),
        (BF16, bfloat),
        (F32, float),
        (F64, float),
        (C64, complex),
        (C128, complex),
    ]
};

// So a dtype's number is its place in the table.
const _: () = {
    let mut k = 0;
    while k < DTYPES.len() {
        assert!(DTYPES[k].0 as usize == k);
        k += 1;
    }
};

pub fn bit(dtype: DType) -> u32 {
    1 << dtype as u32
}

/// The dtype of a set that has one.
pub fn only_dtype(set: u32) -> Option<DType> {
    DTYPES.get(set.trailing_zeros() as usize).filter(|_| set.is_power_of_two()).map(|it| it.0)
}

pub fn dtypes_in(set: u32) -> impl Iterator<Item = DType> {
    DTYPES.into_iter().map(|it| it.0).filter(move |dtype| set & bit(*dtype) != 0)
}

#[repr(C)]
pub struct Tensor {
    pub data: u64,
    pub device: [i32; 2],
    pub ndim: i32,
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
    pub shape: *const usize,
    pub strides: *const isize,
    pub byte_offset: u64,
}

impl Tensor {
    #[inline]
    pub fn new(data: u64, device: DeviceId, dtype: DType, axes: (&[usize], &[isize])) -> Self {
        Self {
            data,
            device: if let DeviceId::Cuda(ordinal) = device { [2, ordinal as i32] } else { [1, 0] },
            ndim: axes.0.len() as i32,
            code: DTYPES[dtype as usize].1,
            bits: (8 * dtype.size()) as u8,
            lanes: 1,
            shape: axes.0.as_ptr(),
            strides: axes.1.as_ptr(),
            byte_offset: 0,
        }
    }

    /// `None` for a dtype that came after this version.
    #[inline]
    pub fn dtype(&self) -> Option<DType> {
        /// By the code, and by the logarithm of the size.
        const FOUND: [[Option<DType>; 5]; 7] = {
            let (mut table, mut k) = ([[None; 5]; 7], 0);
            while k < DTYPES.len() {
                table[DTYPES[k].1 as usize][DTYPES[k].0.size().ilog2() as usize] =
                    Some(DTYPES[k].0);
                k += 1;
            }
            table
        };
        let size = (self.bits / 8).checked_ilog2().filter(|_| self.bits.is_power_of_two())?;
        *FOUND.get(usize::from(self.code))?.get(size as usize)?
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Value {
    pub integer: i64,
    pub real: f64,
    pub text: *const c_char,
    pub integers: *const i64,
    pub reals: *const f64,
    pub count: usize,
}

impl Value {
    pub const EMPTY: Self = Self {
        integer: 0,
        real: 0.0,
        text: ptr::null(),
        integers: ptr::null(),
        reals: ptr::null(),
        count: 0,
    };
}

#[repr(C)]
pub struct Call {
    pub size: usize,
    pub host: *const Host,
    pub context: *const c_void,
    pub data: *const c_void,
    pub state: *mut c_void,
    pub attributes: *const Value,
    /// The inputs, the outputs, the outputs' gradients and the inputs'.
    pub tensors: [*const *const Tensor; 4],
    pub seed: u64,
    pub stream: usize,
    pub multiprocessors: usize,
    pub shared_bytes: usize,
}

pub type Function = unsafe extern "C" fn(*const Call) -> Status;
pub type Body = unsafe extern "C" fn(*mut c_void, usize, usize);

#[repr(C)]
pub struct Kernel {
    pub size: usize,
    pub name: *const c_char,
    pub source: *const c_char,
    pub flags: u32,
    pub checks: *const *const c_char,
    pub check_count: usize,
}

#[repr(C)]
pub struct Host {
    pub size: usize,
    pub abi_version: u32,
    pub fail: unsafe extern "C" fn(*const Call, Status, *const c_char) -> Status,
    pub declare_output: unsafe extern "C" fn(*const Call, usize, u32, i32, *const usize) -> Status,
    pub allocate_output: unsafe extern "C" fn(*const Call, usize, *const usize, *mut u64) -> Status,
    pub scratch: unsafe extern "C" fn(*const Call, usize, i32, *mut u64) -> Status,
    pub release: unsafe extern "C" fn(*const Call, u64) -> Status,
    pub upload: unsafe extern "C" fn(*const Call, u64, *const u8, usize) -> Status,
    pub download: unsafe extern "C" fn(*const Call, *mut u8, u64, usize) -> Status,
    pub parallel_for: unsafe extern "C" fn(*const Call, usize, usize, Body, *mut c_void) -> Status,
    pub compile: unsafe extern "C" fn(*const Call, *const Kernel) -> Status,
    #[allow(clippy::type_complexity)]
    pub launch: unsafe extern "C" fn(
        *const Call,
        *const Kernel,
        usize,
        usize,
        usize,
        *const u64,
        usize,
    ) -> Status,
}

#[repr(C)]
pub struct Argument {
    pub size: usize,
    pub name: *const c_char,
    pub flags: u32,
    pub dtypes: u32,
    pub example_shape: *const usize,
    pub example_ndim: usize,
    pub example_values: *const f64,
}

#[repr(C)]
pub struct Attribute {
    pub size: usize,
    pub name: *const c_char,
    pub ty: u32,
    pub is_required: u32,
    pub value: Value,
}

#[repr(C)]
pub struct Operator {
    pub size: usize,
    pub name: *const c_char,
    pub doc: *const c_char,
    pub inputs: *const Argument,
    pub input_count: usize,
    pub outputs: *const Argument,
    pub output_count: usize,
    pub attributes: *const Attribute,
    pub attribute_count: usize,
    pub infer: Option<Function>,
    /// Forward, and backward.
    pub cpu: [Option<Function>; 2],
    pub cuda: [Option<Function>; 2],
    pub sim: [Option<Function>; 2],
    pub create: Option<unsafe extern "C" fn(*const Call, *mut *mut c_void) -> Status>,
    pub destroy: Option<unsafe extern "C" fn(*mut c_void)>,
    pub data: *const c_void,
    pub flags: u64,
}

#[repr(C)]
pub struct Library {
    pub size: usize,
    pub abi_version: u32,
    pub name: *const c_char,
    pub doc: *const c_char,
    pub operators: *const Operator,
    pub operator_count: usize,
}

macro_rules! shared {
    ($($ty:ty),*) => {$(
        // SAFETY: a description never changes, and lasts as long as the process.
        unsafe impl Send for $ty {}
        // SAFETY: as above.
        unsafe impl Sync for $ty {}
    )*};
}
shared!(Kernel, Operator, Library);

/// A C array, which may be null if it is empty.
///
/// # Safety
///
/// It has `len` elements, for as long as the result is used.
pub unsafe fn items<'a, T>(first: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if len == 0 || first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, len) } }
}
