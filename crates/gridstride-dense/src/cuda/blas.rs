//! Matrix products, by cuBLAS.

use std::ffi::{c_int, c_void};
use std::sync::Once;

use gridstride_kernels::DType;
use gridstride_kernels::by_dtype::Product;
use gridstride_runtime::libraries::{self, Handle, Library};
use gridstride_runtime::{Result, Stream};

use super::data_type;

pub static CUBLAS: Library = Library::new("cuBLAS", [12, 13], &["cublasLt"]);

/// These two compute types never stand for TF32.
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
/// Partial sums stay in the compute type.
const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;
const DEFAULT_ALGORITHM: c_int = -1;
/// Older GPUs have no products of `bf16`.
const FIRST_WITH_BF16: u32 = 80;

pub struct Blas(pub usize);

impl Handle for Blas {
    fn new(stream: *mut c_void) -> Result<Self> {
        let mut handle = 0_usize;
        // SAFETY: the arguments have the types of cublas_api.h.
        unsafe {
            call!(CUBLAS.cublasCreate_v2(&raw mut handle))?;
            let blas = Self(handle);
            call!(CUBLAS.cublasSetStream_v2(handle, stream))?;
            call!(CUBLAS.cublasSetMathMode(handle, DISALLOW_REDUCED_PRECISION_REDUCTION))
                .map(|()| blas)
        }
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        _ = unsafe { call!(CUBLAS.cublasDestroy_v2(self.0)) };
    }
}

/// Whether cuBLAS is there, and multiplies this floating-point dtype. If it is not, says so once.
pub fn takes(stream: &Stream, dtype: DType) -> bool {
    static WARNING: Once = Once::new();
    let loaded = CUBLAS.load(stream).inspect_err(|error| {
        WARNING
            .call_once(|| eprintln!("gridstride: matmul uses a slower kernel of its own: {error}"));
    });
    loaded.is_ok() && (dtype != DType::BF16 || libraries::architecture(stream) >= FIRST_WITH_BF16)
}

/// Whether the matrices lie column by column, and the distance between their rows or columns.
pub fn layout(
    [rows, columns]: [usize; 2],
    [matrix, row, column]: [isize; 3],
) -> Option<(bool, i64)> {
    let lines = |(count, step): (usize, isize), (len, unit): (usize, isize)| {
        let step = if count == 1 { len as isize } else { step };
        ((unit == 1 || len == 1) && step >= len as isize && matrix >= 0).then_some(step as i64)
    };
    let by_rows = lines((rows, row), (columns, column)).map(|step| (false, step));
    by_rows.or_else(|| Some((true, lines((columns, column), (rows, row))?)))
}

/// cuBLAS takes a row for a column, so it gets the factors in reverse order.
pub unsafe fn multiply(stream: &Stream, product: Product<'_>) -> Result<()> {
    let Product { count, sizes: [rows, terms, columns], factors: [a, b], out } = product;
    let [left, right] = [(a, [rows, terms]), (b, [terms, columns])].map(|(it, shape)| {
        let (is_transposed, step) = layout(shape, it.strides).expect("the caller asked");
        let address = it.memory.address() + (it.origin * out.dtype.size()) as u64;
        (c_int::from(is_transposed), address, step, it.strides[0] as i64)
    });
    let (ty, is_double) = (data_type(out.dtype), out.dtype.real() == DType::F64);
    #[repr(align(16))]
    struct Factor([u64; 2]);
    let one = Factor([if is_double { 1_f64.to_bits() } else { 1_f32.to_bits().into() }, 0]);
    let zero = Factor([0; 2]);
    let [rows, terms, columns, count] = [rows, terms, columns, count].map(|it| it as i64);
    let uses = [(a.memory, false), (b.memory, false), (out.memory, true)];
    // SAFETY: the caller's promise, and the arguments have the types of cublas_api.h.
    libraries::call(stream, "matmul", &uses, |blas: &mut Blas| unsafe {
        call!(CUBLAS.cublasGemmStridedBatchedEx_64(
            blas.0,
            right.0,
            left.0,
            columns,
            rows,
            terms,
            one.0.as_ptr(),
            right.1,
            ty,
            right.2,
            right.3,
            left.1,
            ty,
            left.2,
            left.3,
            zero.0.as_ptr(),
            out.address(0),
            ty,
            columns,
            rows * columns,
            count,
            if is_double { COMPUTE_64F } else { COMPUTE_32F },
            DEFAULT_ALGORITHM,
        ))
    })
}
