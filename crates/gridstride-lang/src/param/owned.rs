//! The parameters that a kernel owns: an element, a row or a segment of an output.

use std::ptr::NonNull;

use gridstride_macros::device;

use super::{Axes, Binder, Form, MAX_RANK, Output, Param, RawSlice, Storage, StorageMut, Visit};
use crate::call::Function;
use crate::ir::{Access, Expr, Op};
use crate::lower::{Builder, Slice, Value};
use crate::{Element, ScalarType};

/// An output's first element, and the step for each axis of the launch.
#[derive(Clone, Copy)]
pub struct RawOutput<T> {
    origin: RawSlice<T>,
    strides: [isize; MAX_RANK],
}

// SAFETY: a buffer is declared and bound, and in a domain also an origin and each axis's stride.
unsafe impl<'a, T: Element> Param for &'a mut T {
    type Arg = &'a mut dyn Output<T>;
    type Raw = RawOutput<T>;

    fn declare(builder: &mut Builder, name: &str, rank: usize) -> Value {
        let buffer = builder.buffer_param(name, T::ELEMENT, Access::Own);
        let mut word = |part| builder.scalar_param(&format!("{name}.{part}"), ScalarType::U64);
        let origin = (rank > 0).then(|| word("origin"));
        let strides: Vec<_> = (0..rank).map(|_| word("stride")).collect();
        Value::callback(move |builder, index| {
            let steps = index.iter().zip(&strides);
            let steps = steps.map(|(at, stride)| Expr::op(Op::Mul, [at.scalar(), stride.clone()]));
            let position = match origin.clone() {
                Some(origin) => steps.fold(origin, |sum, step| Expr::op(Op::Add, [sum, step])),
                None => index[0].scalar(),
            };
            let element = builder.element(&buffer, position);
            builder.borrow(element)
        })
    }

    fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
        let (mut region, origin, axes) = arg.geometry();
        let mut strides = [0; MAX_RANK];
        let outcome = match binder.form() {
            Form::Flat(len) | Form::Teams(len) => {
                strides[0] = 1;
                region.address += (origin * size_of::<T>()) as u64;
                region.len = axes.map_or(region.len, |(shape, _)| shape.iter().product());
                check_flat(len, region.len, axes).map(|()| 0)
            }
            Form::Domain { ends, is_column_major } => match axes {
                Some(axes) => view_strides(ends, axes, &mut strides),
                None => dense_strides(ends, is_column_major, region.len, &mut strides),
            }
            .map(|()| ends.len()),
            Form::Grid => Err("is a `&mut`, but the threads of a grid own nothing".to_owned()),
        };
        let mut raw = RawSlice::<T>::bind(region, Access::Own, binder);
        match outcome {
            Ok(0) => {}
            Ok(rank) => {
                raw.pointer = raw.pointer.wrapping_add(origin);
                binder.scalar(origin as u64);
                strides[..rank].iter().for_each(|stride| binder.scalar(*stride as u64));
            }
            Err(problem) => binder.refuse(problem),
        }
        RawOutput { origin: raw, strides }
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self::Raw, visit: Visit<'_>) -> Self {
        let mut pointer = raw.origin.pointer;
        // SAFETY: the storage is borrowed uniquely, and this element is handed out once.
        unsafe {
            // A flat launch has unit steps, which the vectoriser must see.
            if visit.is_flat {
                return &mut *pointer.add(visit.index[0]);
            }
            for axis in 0..visit.index.len() {
                pointer = pointer.offset(visit.index[axis] as isize * raw.strides[axis]);
            }
            &mut *pointer
        }
    }
}

fn check_flat(len: usize, found: usize, axes: Option<Axes<'_>>) -> Result<(), String> {
    match axes {
        None | Some(([_], [1])) if found == len => Ok(()),
        None | Some(([_], [1])) => {
            Err(format!("has {found} elements, but the launch has {len} indices"))
        }
        Some((shape, _)) => Err(format!(
            "is a view that is not one run of elements: take the index as `[usize; {}]`",
            shape.len()
        )),
    }
}

fn view_strides(ends: &[usize], (shape, from): Axes<'_>, to: &mut [isize]) -> Result<(), String> {
    if shape.len() != ends.len() || ends.iter().zip(shape).any(|(end, extent)| end > extent) {
        return Err(format!("has shape {shape:?}, but the launch's indices run up to {ends:?}"));
    }
    to[..from.len()].copy_from_slice(from);
    Ok(())
}

/// The strides of a plain buffer, which has the shape `ends` and the launch's order.
fn dense_strides(
    ends: &[usize],
    is_column_major: bool,
    len: usize,
    strides: &mut [isize],
) -> Result<(), String> {
    match crate::view::dense(ends, is_column_major, strides) == Some(len) {
        true => Ok(()),
        false => Err(format!(
            "has {len} elements, but the launch's indices run up to {ends:?}: pass a view of it"
        )),
    }
}

/// An output, cut into one part for each index or team: see `Buffer::rows` and `Buffer::segments`.
pub struct Parts<'a, T> {
    storage: &'a mut dyn StorageMut<T>,
    width: usize,
    /// With the last of them.
    offsets: Option<(&'a dyn Storage<usize>, usize)>,
}

impl<'a, T> Parts<'a, T> {
    /// Rows of `width` elements, one after the other.
    pub fn rows(storage: &'a mut dyn StorageMut<T>, width: usize) -> Self {
        Self { storage, width, offsets: None }
    }

    /// The segments between neighbouring `offsets`, the last of which is `end`.
    ///
    /// # Safety
    ///
    /// There is at least one offset, and they ascend.
    #[doc(hidden)]
    pub unsafe fn segments(
        storage: &'a mut dyn StorageMut<T>,
        offsets: &'a dyn Storage<usize>,
        end: usize,
    ) -> Self {
        Self { storage, width: 0, offsets: Some((offsets, end)) }
    }
}

/// [`Parts`] without lifetimes. Rows have no offsets.
#[derive(Clone, Copy)]
pub struct RawParts<T> {
    elements: RawSlice<T>,
    width: usize,
    offsets: RawSlice<usize>,
}

/// The start and the length of a part.
///
/// # Safety
///
/// The part exists.
#[device]
unsafe fn extent(width: usize, offsets: &[usize], part: usize) -> (usize, usize) {
    if offsets.is_empty() {
        return (part * width, width);
    }
    // SAFETY: there is one more offset than there are parts.
    let (start, end) = unsafe { (*offsets.get_unchecked(part), *offsets.get_unchecked(part + 1)) };
    (start, end - start)
}

impl<T: Element> RawParts<T> {
    /// Adds the IR's parameters. The value is a callback from the index to the part.
    pub fn declare(builder: &mut Builder, name: &str, access: Access) -> Value {
        let elements = builder.buffer_param(name, T::ELEMENT, access);
        let width = Value::from(builder.scalar_param(&format!("{name}.width"), ScalarType::U64));
        let offsets = <&[usize]>::declare(builder, &format!("{name}.offsets"), 0);
        Value::callback(move |builder, index| {
            // SAFETY: this closure is never called.
            let function = Function::called_by(|()| unsafe { extent::on_device(0, &[], 0) });
            let part =
                builder.call(function, &[width.clone(), offsets.clone(), index[0].clone()])?;
            let pointer = Expr::op(Op::Offset, [elements.pointer.clone(), part.get("0").scalar()]);
            Ok(Value::Slice(Slice { pointer, len: part.get("1").scalar() }))
        })
    }

    /// Binds `parts`, of which there must be `count`.
    pub fn bind(
        parts: &Parts<'_, T>,
        count: usize,
        access: Access,
        binder: &mut dyn Binder,
    ) -> Self {
        let (elements, width) =
            (RawSlice::bind(parts.storage.region(), access, binder), parts.width);
        let len = elements.len;
        binder.scalar(width as u64);
        let Some((offsets, end)) = parts.offsets else {
            if count.checked_mul(width) != Some(len) {
                binder.refuse(format!("has {len} elements, which are not {count} rows of {width}"));
            }
            // An empty buffer.
            binder.scalar(0);
            binder.scalar(0);
            let offsets = RawSlice { pointer: NonNull::dangling().as_ptr(), len: 0 };
            return Self { elements, width, offsets };
        };
        let offsets = RawSlice::bind(offsets.region(), Access::Read, binder);
        if offsets.len - 1 != count {
            let found = offsets.len - 1;
            binder.refuse(format!("has {found} segments, but the launch has {count} indices"));
        } else if end > len {
            binder.refuse(format!("has {len} elements, but its last segment ends at {end}"));
        }
        Self { elements, width, offsets }
    }

    /// One of the parts.
    ///
    /// # Safety
    ///
    /// As for [`Param::from_raw`].
    #[inline(always)]
    pub unsafe fn part<'a>(&self, index: usize) -> &'a mut [T] {
        // SAFETY: `bind` checked that the parts lie within the elements, and they are disjoint.
        unsafe {
            let offsets = std::slice::from_raw_parts(self.offsets.pointer, self.offsets.len);
            let (start, len) = extent(self.width, offsets, index);
            std::slice::from_raw_parts_mut(self.elements.pointer.add(start), len)
        }
    }
}

/// Stands for a parameter `&mut [T]`. With an `impl` for that beside the one for `&mut T`, rustc
/// could no longer infer `T` from an argument.
pub struct OwnedPart<'a, T>(pub &'a mut [T]);

// SAFETY: `RawParts` binds what it declares.
unsafe impl<'a, T: Element> Param for OwnedPart<'a, T> {
    type Arg = Parts<'a, T>;
    type Raw = RawParts<T>;

    fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
        RawParts::<T>::declare(builder, name, Access::Own)
    }

    fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
        let Form::Flat(count) = binder.form() else { unreachable!("the macro refuses the others") };
        RawParts::bind(arg, count, Access::Own, binder)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self::Raw, visit: Visit<'_>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { raw.part(visit.index[0]) })
    }
}
