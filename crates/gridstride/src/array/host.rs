//! Copies between arrays and the host, and between devices.

use gridstride_runtime::{Memory, cpu};
use ndarray::{ArrayBase, ArrayD, Dimension};

use super::storage::reading;
use super::{Array, Number, Result, Shape, ensure};
use crate::autograd::{Step, note_escape};
use crate::{Buffer, DType, DeviceId, HasDType, Stream};

impl Array {
    /// An array of this shape with a copy of `values`, whose last index runs fastest.
    pub fn from_slice<T: HasDType>(stream: &Stream, shape: &[usize], values: &[T]) -> Result<Self> {
        check_len("from_slice", shape, values.len())?;
        Self::from_buffer(shape, Buffer::from_slice(stream, values)?)
    }

    /// An array of this shape that takes over `buffer`, with no copy.
    pub fn from_buffer<T: HasDType>(shape: &[usize], buffer: Buffer<T>) -> Result<Self> {
        check_len("from_buffer", shape, buffer.len())?;
        let memory = Memory::from(buffer);
        Self::allocated(&memory.stream().clone(), shape, T::DTYPE, |_, _| Ok(memory))
    }

    /// A copy of an array or a view of the `ndarray` crate.
    pub fn from_ndarray<T: HasDType>(
        stream: &Stream,
        array: &ArrayBase<impl ndarray::Data<Elem = T>, impl Dimension>,
    ) -> Result<Self> {
        let ordered = array.as_standard_layout();
        Self::from_slice(
            stream,
            array.shape(),
            ordered.as_slice().expect("its layout is the standard one"),
        )
    }

    /// Waits for the elements, and returns them with the last index running fastest. `T` is the dtype.
    pub fn to_vec<T: HasDType>(&self) -> Result<Vec<T>> {
        self.check_dtype("to_vec", T::DTYPE)?;
        let mut values = cpu::reserved_vec::<T>(self.size())?;
        // SAFETY: there is room, and afterwards each element is a value of its dtype.
        unsafe {
            self.download("to_vec", values.as_mut_ptr().cast())?;
            values.set_len(self.size());
        }
        Ok(values)
    }

    /// As [`to_vec`](Self::to_vec), as an array of the `ndarray` crate.
    pub fn to_ndarray<T: HasDType>(&self) -> Result<ArrayD<T>> {
        Ok(ArrayD::from_shape_vec(self.shape(), self.to_vec()?)
            .expect("the shape has that many elements"))
    }

    /// Waits for the only element, and returns it. `T` is the dtype.
    pub fn item<T: HasDType>(&self) -> Result<T> {
        self.check_single("item")?;
        Ok(self.to_vec()?[0])
    }

    /// As [`item`](Self::item), for any dtype.
    pub fn to_number(&self) -> Result<Number> {
        self.check_single("item")?;
        Ok(self.numbers("item")?[0])
    }

    /// The same elements on the stream's device: this array itself, if it is there already.
    pub fn to_device(&self, stream: &Stream) -> Result<Self> {
        if self.device() == stream.device() {
            return Ok(self.clone());
        }
        self.storage("to_device")?;
        let step = Step::new("to_device", &[self]);
        Ok(step.end(&self.copied_to(stream)?, [], |gradient, [], _| Ok(gradient.clone())))
    }

    fn copied_to(&self, stream: &Stream) -> Result<Self> {
        if matches!(self.device(), DeviceId::Cuda(_)) {
            let host =
                if stream.device() == DeviceId::Cpu { stream } else { &crate::Device::cpu() };
            // SAFETY: the copy writes each element.
            return unsafe {
                let copy = Self::uninit(host, &self.shape, self.dtype)?;
                self.download("to_device", copy.run().address(0) as *mut u8)?;
                copy.to_device(stream)
            };
        }
        // SAFETY: the copy writes each element, from a run in the host's memory.
        unsafe {
            let copy = Self::uninit(stream, &self.shape, self.dtype)?;
            reading("to_device", [self], |[run]| {
                let bytes = run.len * run.dtype.size();
                let start =
                    if bytes == 0 { std::ptr::dangling() } else { run.address(0) as *const u8 };
                copy.run().memory.upload(std::slice::from_raw_parts(start, bytes))
            })?;
            Ok(copy)
        }
    }

    /// # Safety
    ///
    /// `to` has room for the elements.
    unsafe fn download(&self, name: &str, to: *mut u8) -> Result<()> {
        note_escape(self);
        let size = self.dtype.size();
        // SAFETY: the caller's promise, and the lock.
        unsafe {
            reading(name, [self], |[run]| {
                run.memory.download(run.first.wrapping_mul(size), to, run.len * size)
            })?;
            // Another library's memory, or a kernel that failed, may have other bytes than 0 and 1.
            if self.dtype == DType::Bool {
                (0..self.size()).for_each(|k| *to.add(k) = (*to.add(k) != 0).into());
            }
        }
        Ok(())
    }

    /// The elements' bytes, in order.
    pub(crate) fn to_bytes(&self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = cpu::filled_vec(self.size().saturating_mul(self.dtype.size()), 0)?;
        // SAFETY: there is room.
        unsafe { self.download(name, bytes.as_mut_ptr()).map(|()| bytes) }
    }

    pub(crate) fn numbers(&self, name: &str) -> Result<Vec<Number>> {
        let (bytes, part) = (self.to_bytes(name)?, self.dtype.part().size());
        let word = |bytes: &[u8]| {
            bytes.iter().take(part).rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
        };
        let number =
            |bytes: &[u8]| Number::from_words([word(bytes), word(&bytes[part..])], self.dtype);
        Ok(bytes.chunks(self.dtype.size()).map(number).collect())
    }

    pub(crate) fn check_dtype(&self, name: &str, asked: DType) -> Result<()> {
        ensure!(
            self.dtype == asked,
            DType,
            "{name}: the array holds {}, not {asked}: convert it with `astype`",
            self.dtype
        );
        Ok(())
    }

    fn check_single(&self, name: &str) -> Result<()> {
        ensure!(
            self.size() == 1,
            Shape,
            "{name}: an array of shape {} is not one number",
            Shape(&self.shape)
        );
        Ok(())
    }
}

fn check_len(name: &str, shape: &[usize], len: usize) -> Result<()> {
    let needed = shape.iter().try_fold(1_usize, |all, extent| all.checked_mul(*extent));
    ensure!(
        needed == Some(len),
        Shape,
        "{name}: {len} elements cannot have shape {}",
        Shape(shape)
    );
    Ok(())
}
