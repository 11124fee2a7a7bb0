//! Copies, conversions and assignment.

use gridstride_kernels::by_dtype::{Strided, copy_transposed};

use crate::DType;
use crate::array::storage::{locked, same_device};
use crate::array::trace::Term;
use crate::array::{Array, ArrayLike, Operand, Result, ensure};
use crate::autograd::no_grad;

impl Array {
    /// A copy whose last index runs fastest.
    pub fn copy(&self) -> Result<Self> {
        if self.is_traced() {
            return self.converted(self.dtype);
        }
        self.copy_as(self.dtype)
    }

    /// This array if it is [contiguous](Self::is_contiguous), and else a copy that is.
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.copy() }
    }

    /// The elements in another dtype: this array itself, if it has that one.
    ///
    /// Floats round to nearest, integers wrap, and a float saturates into an integer, with NaN as 0.
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype {
            return Ok(self.clone());
        }
        check_conversion("astype", self.dtype, dtype)?;
        if self.is_traced() {
            self.converted(dtype)
        } else {
            self.converted(dtype)?.evaluated("astype")
        }
    }

    /// A contiguous copy in this dtype.
    pub(crate) fn copy_as(&self, dtype: DType) -> Result<Self> {
        // SAFETY: each element is assigned.
        let copy = unsafe { Self::uninit(self.stream(), &self.shape, dtype)? };
        copy.assign(self).map(|()| copy)
    }

    /// The same, unless this array is such.
    pub(crate) fn contiguous_as(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype { self.contiguous() } else { self.copy_as(dtype) }
    }

    /// Sets the elements to `value`, which is broadcast and converted. It may share elements with them.
    pub fn assign(&self, value: impl ArrayLike) -> Result<()> {
        let value = value.operand();
        if !self.records_write("assign", value.array())? {
            return self.overwrite(value);
        }
        let source = value.array().map(|it| it.without_leading_ones(self.ndim())).transpose()?;
        // Python stores `x[i]` again after `x[i] += y`.
        if source.as_ref().is_some_and(|it| it.is_twin(self)) {
            return Ok(());
        }
        no_grad(|| self.overwrite(value))?;
        self.note_write("assign", source.as_ref())
    }

    fn overwrite(&self, value: Operand<'_>) -> Result<()> {
        let Some(value) = self.assignable("assign", value)? else { return Ok(()) };
        if let Term::Array(from) = &value
            && (from.dtype, &from.shape) == (self.dtype, &self.shape)
            && from.strides != self.strides
            && self.copy_transposed(from)?
        {
            return Ok(());
        }
        // SAFETY: `assignable` has checked.
        unsafe { self.store("copy", &value, None) }
    }

    /// `value` as something that can be stored here, or `None` if it is here already.
    fn assignable(&self, name: &str, value: Operand<'_>) -> Result<Option<Term>> {
        self.check_writable(name)?;
        let value = match value {
            Operand::Number(number) => {
                return Ok(Some(Term::Scalar(self.dtype, number.to_words(name, self.dtype)?)));
            }
            Operand::Array(value) => value,
        };
        same_device(name, [self, value].into_iter())?;
        check_conversion(name, value.dtype, self.dtype)?;
        let value = value.without_leading_ones(self.ndim())?;
        let copy = value.apart_from(name, self)?;
        Ok((!value.is_same_view(self)).then(|| Term::Array(copy.unwrap_or(value))))
    }

    /// As NumPy does to a value that has more axes than its destination.
    pub(crate) fn without_leading_ones(&self, ndim: usize) -> Result<Self> {
        let extra = self.shape[..self.ndim().saturating_sub(ndim)]
            .iter()
            .take_while(|it| **it == 1)
            .count();
        if extra == 0 { Ok(self.clone()) } else { self.reshaped(&self.shape[extra..]) }
    }

    fn copy_transposed(&self, from: &Self) -> Result<bool> {
        let (source, target) = (from.storage("copy")?, self.storage("copy")?);
        let from = Strided {
            memory: &source.memory,
            origin: from.origin as usize,
            strides: &from.strides,
        };
        let to = Strided {
            memory: &target.memory,
            origin: self.origin as usize,
            strides: &self.strides,
        };
        // SAFETY: they are locked, and share no element.
        locked("copy", &mut [(source, false), (target, true)], || unsafe {
            Ok(copy_transposed(self.stream(), (&self.shape, self.dtype.size()), from, to)?)
        })
    }
}

pub fn check_conversion(name: &str, from: DType, to: DType) -> Result<()> {
    ensure!(
        !from.is_complex() || to.is_complex() || to == DType::Bool,
        DType,
        "{name}: {from} would lose its imaginary part in {to}: take `real` first"
    );
    Ok(())
}
