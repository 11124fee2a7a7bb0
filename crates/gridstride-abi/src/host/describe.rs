//! Reads and checks what a library says of itself.

use std::collections::HashSet;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::sync::RwLock;

use gridstride_runtime::Source;
use rustc_hash::FxHashMap;

use super::{MOST, SEED};
use crate::signature::{Argument, Attribute, Signature};
use crate::sys;
use crate::value::Value;

type Result<T> = std::result::Result<T, String>;

/// Far more than any library has, so that a count that was never set is refused.
const MOST_OPERATORS: usize = 1 << 16;

/// A library.
pub struct Description {
    /// What it calls itself.
    pub name: &'static str,
    /// What it is for.
    pub doc: &'static str,
    /// The version that it was made for.
    pub abi_version: u32,
    /// Its operators.
    pub entries: Vec<Entry>,
}

/// One of its operators.
pub struct Entry {
    pub(super) library: &'static str,
    pub(super) signature: Signature,
    pub(super) raw: sys::Operator,
    /// What it has launched, by the address of the description.
    pub(super) kernels: RwLock<FxHashMap<usize, &'static Source>>,
}

macro_rules! require {
    ($holds:expr, $($text:tt)*) => {
        if !$holds {
            return Err(format!($($text)*));
        }
    };
}

/// A struct that starts with its size. What an older one lacks is zero, and a newer one's end is left.
///
/// # Safety
///
/// There is such a struct, and zeros are a `T`.
pub(super) unsafe fn sized<T>(start: *const T, what: &str) -> Result<(T, usize)> {
    require!(!start.is_null(), "{what} is null");
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise.
    unsafe {
        let size = *start.cast::<usize>();
        let is_possible = (2 * size_of::<usize>()..1 << 16).contains(&size);
        require!(
            is_possible && size.is_multiple_of(8),
            "{what} has size {size}: set it to its `sizeof`"
        );
        start.cast::<u8>().copy_to(value.as_mut_ptr().cast(), size.min(size_of::<T>()));
        Ok((value.assume_init(), size))
    }
}

/// An array of those, each of which starts where the last has ended.
unsafe fn all<T>(mut start: *const T, count: usize, most: usize, what: &str) -> Result<Vec<T>> {
    require!(count <= most, "there are {count} {what}s, but the limit is {most}");
    let next = |position| {
        // SAFETY: the caller's promise.
        let (value, size) = unsafe { sized(start, &format!("{what} {position}"))? };
        start = start.wrapping_byte_add(size);
        Ok(value)
    };
    (0..count).map(next).collect()
}

unsafe fn text(start: *const c_char) -> Result<&'static str> {
    // SAFETY: the caller's promise.
    let text = if start.is_null() { c"" } else { unsafe { CStr::from_ptr(start) } };
    text.to_str().map_err(|_| format!("{text:?} is not UTF-8"))
}

/// # Safety
///
/// It is null, or a C string that is never freed.
pub(super) unsafe fn name(start: *const c_char) -> Result<&'static str> {
    // SAFETY: the caller's promise.
    let name = unsafe { text(start)? };
    require!(
        name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'),
        "the name {name:?} is not a letter and then letters, digits or `_`"
    );
    Ok(name)
}

fn distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    names
        .find(|it| !seen.insert(*it))
        .map_or(Ok(()), |it| Err(format!("the name `{it}` is used twice")))
}

/// # Safety
///
/// The description keeps to the ABI, as far as that cannot be checked.
pub unsafe fn describe(raw: *const sys::Library) -> Result<Description> {
    // SAFETY: the caller's promise.
    unsafe {
        let (raw, _) = sized(raw, "its description")?;
        require!(raw.abi_version > 0, "its `abi_version` is not set");
        let (library, doc) = (name(raw.name)?, text(raw.doc)?);
        let entry = |raw: sys::Operator| {
            let own = name(raw.name)?;
            let signature = signature(own, &raw).map_err(|it| format!("in `{own}`, {it}"))?;
            Ok(Entry { library, signature, raw, kernels: RwLock::default() })
        };
        let operators = all(raw.operators, raw.operator_count, MOST_OPERATORS, "operator")?;
        let entries = operators.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        distinct(entries.iter().map(|it| it.signature.name))?;
        Ok(Description { name: library, doc, abi_version: raw.abi_version, entries })
    }
}

unsafe fn signature(name: &'static str, raw: &sys::Operator) -> Result<Signature> {
    let mut signature;
    // SAFETY: the caller's promise.
    unsafe {
        signature = Signature::new(name, text(raw.doc)?);
        for input in all(raw.inputs, raw.input_count, MOST, "input")? {
            signature.inputs.push(argument(&input, !(sys::HIDDEN | sys::SIZED_AT_RUN_TIME))?);
        }
        for output in all(raw.outputs, raw.output_count, MOST, "output")? {
            let allowed = !(sys::OPTIONAL | sys::MUTATED | sys::STRIDED);
            signature.outputs.push(argument(&output, allowed)?);
        }
        for given in all(raw.attributes, raw.attribute_count, MOST, "attribute")? {
            let name = self::name(given.name)?;
            let value = Value::from_raw(given.ty, &given.value)
                .ok_or_else(|| format!("`{name}` has the unknown type {}", given.ty))?;
            signature.attributes.push(Attribute {
                name,
                value,
                is_required: given.is_required != 0,
            });
        }
    }
    require!(raw.flags & !sys::RANDOM == 0, "there is an unknown flag");
    if raw.flags == sys::RANDOM {
        signature = signature.random().required(SEED, 1);
    }
    let Signature { inputs, outputs, attributes, .. } = &signature;
    require!(
        inputs.first().is_some_and(|it| !it.is_optional()),
        "the first input is missing or optional"
    );
    require!(
        inputs.is_sorted_by_key(Argument::is_optional),
        "an optional input comes before one that is not"
    );
    require!(
        [raw.cpu, raw.cuda, raw.sim].iter().any(|it| it[0].is_some()),
        "there is no forward function"
    );
    require!(
        raw.infer.is_some() || !outputs.iter().any(Argument::is_sized_at_run_time),
        "an output is sized at run time, but no `infer` declares it"
    );
    distinct(
        inputs.iter().chain(outputs).map(|it| it.name).chain(attributes.iter().map(|it| it.name)),
    )?;
    Ok(signature)
}

unsafe fn argument(raw: &sys::Argument, allowed: u32) -> Result<Argument> {
    // SAFETY: the caller's promise.
    unsafe {
        let mut argument = Argument { flags: raw.flags, ..Argument::new(name(raw.name)?) };
        let name = argument.name;
        require!(
            raw.flags & !(allowed & sys::FIRST_FLAGS) == 0,
            "`{name}` has a flag that is unknown, or not for its side"
        );
        require!(raw.dtypes & !sys::FIRST_DTYPES == 0, "`{name}` has an unknown dtype");
        let dtypes = if raw.dtypes == 0 { sys::FIRST_DTYPES } else { raw.dtypes };
        argument.dtypes = sys::dtypes_in(dtypes).collect();
        if !raw.example_shape.is_null() {
            require!(raw.example_ndim <= MOST, "the example of `{name}` has too many axes");
            let shape = sys::items(raw.example_shape, raw.example_ndim);
            let len = shape.iter().fold(1_usize, |all, it| all.saturating_mul(*it));
            require!(len <= 1 << 24, "the example of `{name}` has more than 2^24 elements");
            argument = match raw.example_values.is_null() {
                true => argument.example(shape),
                false => argument.example_with(shape, sys::items(raw.example_values, len)),
            };
        }
        Ok(argument.completed())
    }
}
