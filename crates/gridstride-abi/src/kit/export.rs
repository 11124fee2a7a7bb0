//! Turns operators into a library's description and its functions for C.

use std::any::Any;
use std::ffi::{c_char, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::OnceLock;

use gridstride_runtime::{Lazy, guest};

use super::services::Services;
use super::{Backward, Call, Forward, Infer, Operator};
use crate::error::{Error, Result};
use crate::signature::{Argument, Attribute, Signature};
use crate::value::c_string;
use crate::{DType, Device, Stream, bf16, f16, sys};

/// Makes this crate an operator library with these [`Operator`](crate::library::Operator)s. It gets
/// the package's name and description.
#[macro_export]
macro_rules! export {
    ($($operator:ty),* $(,)?) => {
        #[cfg(panic = "abort")]
        compile_error!("an operator library needs `panic = \"unwind\"`, or a fault ends its host");

        /// The library's entry point.
        #[unsafe(no_mangle)]
        pub extern "C" fn gridstride_library() -> *const ::std::ffi::c_void {
            static EXPORTED: $crate::library::Exported = $crate::library::Exported::new();
            EXPORTED.get(env!("CARGO_CRATE_NAME"), env!("CARGO_PKG_DESCRIPTION"), || {
                vec![$($crate::library::describe::<$operator>()),*]
            })
        }
    };
}

/// A library's description, once it has been asked for.
#[derive(Default)]
pub struct Exported(OnceLock<sys::Library>);

impl Exported {
    /// One that has not been made yet.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The description, or null if making it panics.
    pub fn get(
        &'static self,
        name: &str,
        doc: &str,
        operators: fn() -> Vec<sys::Operator>,
    ) -> *const c_void {
        guest::settle();
        let get = || self.0.get_or_init(|| library(name, doc, operators()));
        panic::catch_unwind(AssertUnwindSafe(get))
            .map_or(ptr::null(), |it| ptr::from_ref(it).cast())
    }
}

pub(super) fn leaked(text: &str) -> *const c_char {
    c_string(text).into_raw()
}

pub(super) fn library(name: &str, doc: &str, operators: Vec<sys::Operator>) -> sys::Library {
    sys::Library {
        size: size_of::<sys::Library>(),
        abi_version: sys::ABI_VERSION,
        name: leaked(name),
        doc: leaked(doc),
        operator_count: operators.len(),
        operators: operators.leak().as_ptr(),
    }
}

/// An operator's description, which is never freed.
pub fn describe<O: Operator>() -> sys::Operator {
    let signature: &'static Signature = Box::leak(Box::new(O::signature()));
    let argument = |it: &'static Argument| sys::Argument {
        size: size_of::<sys::Argument>(),
        name: leaked(it.name),
        flags: it.flags & !sys::STRIDED,
        dtypes: it.dtypes.iter().fold(0, |set, dtype| set | sys::bit(*dtype)),
        example_shape: it.example_shape.as_ptr(),
        example_ndim: it.example_shape.len(),
        example_values: match &it.example_values {
            Some(values) if values.len() == it.example_shape.iter().product() => values.as_ptr(),
            _ => ptr::null(),
        },
    };
    let attribute = |it: &'static Attribute| sys::Attribute {
        size: size_of::<sys::Attribute>(),
        name: leaked(it.name),
        ty: it.value.code(),
        is_required: it.is_required.into(),
        value: it.value.to_raw(Box::leak(Box::default())),
    };
    let Signature { name, doc, inputs, outputs, attributes, is_random } = signature;
    let has_state = size_of::<O>() > 0;
    sys::Operator {
        size: size_of::<sys::Operator>(),
        name: leaked(name),
        doc: leaked(doc),
        inputs: Vec::from_iter(inputs.iter().map(argument)).leak().as_ptr(),
        input_count: inputs.len(),
        outputs: Vec::from_iter(outputs.iter().map(argument)).leak().as_ptr(),
        output_count: outputs.len(),
        attributes: Vec::from_iter(attributes.iter().map(attribute)).leak().as_ptr(),
        attribute_count: attributes.len(),
        infer: Some(infer::<O>),
        cpu: [Some(forward::<O, false>), Some(backward::<O, false>)],
        cuda: [Some(forward::<O, false>), Some(backward::<O, false>)],
        sim: [Some(forward::<O, true>), Some(backward::<O, true>)],
        create: has_state.then_some(create::<O>),
        destroy: has_state.then_some(destroy::<O>),
        data: ptr::from_ref(signature).cast(),
        flags: if *is_random { sys::RANDOM } else { 0 },
    }
}

/// Runs `work`, and hands its error or its panic to the host.
///
/// # Safety
///
/// A host has made the call, for an operator that [`describe`] has described.
#[inline]
unsafe fn guarded(raw: *const sys::Call, work: impl FnOnce(Call<'_>) -> Result<()>) -> sys::Status {
    // SAFETY: the caller's promise.
    let call = unsafe { Call::new(&*raw, &*(*raw).data.cast()) };
    let error = match panic::catch_unwind(AssertUnwindSafe(|| work(call))) {
        Ok(Ok(())) => return sys::OK,
        Ok(Err(error)) => error,
        Err(payload) => Error::Failed(format!("panicked: {}", message(&*payload))),
    };
    // SAFETY: as above.
    unsafe { ((*(*raw).host).fail)(raw, error.status(), c_string(&error.to_string()).as_ptr()) }
}

fn message(payload: &dyn Any) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref().copied()).unwrap_or("with no message")
}

unsafe extern "C" fn infer<O: Operator>(raw: *const sys::Call) -> sys::Status {
    // SAFETY: a host calls this.
    unsafe { guarded(raw, |call| O::infer(&Infer(call))) }
}

/// Defines a pass for C, which calls the operator's method of that name with the inputs' float type.
macro_rules! passes {
    ($($pass:ident $stage:ident),*) => {$(
        unsafe extern "C" fn $pass<O: Operator, const IS_SIM: bool>(
            raw: *const sys::Call,
        ) -> sys::Status {
            let run = |operator: &mut O, call: Call<'_>, stream: &Stream| {
                let (dtype, call) = (call.common_dtype()?, $stage(call, stream));
                match dtype {
                    DType::F16 => operator.$pass::<f16>(&call),
                    DType::BF16 => operator.$pass::<bf16>(&call),
                    DType::F32 => operator.$pass::<f32>(&call),
                    DType::F64 => operator.$pass::<f64>(&call),
                    other => Err(Error::Type(format!("the inputs' common dtype cannot be {other}"))),
                }
            };
            // SAFETY: a host calls this.
            unsafe { pass(raw, IS_SIM, run) }
        }
    )*};
}
passes!(forward Forward, backward Backward);

/// Gives `run` the operator, and a stream that stands for the host's.
unsafe fn pass<O: Operator>(
    raw: *const sys::Call,
    is_sim: bool,
    run: fn(&mut O, Call<'_>, &Stream) -> Result<()>,
) -> sys::Status {
    static CPU: Lazy<Device> = Lazy::new(Device::cpu);
    static SIM: Lazy<Device> = Lazy::new(Device::sim);
    // SAFETY: a host has made the call. It has a first input, and a state that is this call's alone.
    unsafe {
        guarded(raw, |call| {
            let (raw, gpu, mut stateless) = (&*raw, &mut None, None);
            let stream: &Stream = match (**raw.tensors[0]).device {
                [1, _] if is_sim => &SIM,
                [1, _] => &CPU,
                [_, ordinal] => gpu.insert(guest::gpu_stream(
                    ordinal as usize,
                    raw.multiprocessors,
                    raw.shared_bytes,
                )),
            };
            let operator = raw.state.cast::<O>().as_mut();
            let operator = operator.unwrap_or_else(|| stateless.insert(O::default()));
            guest::serve(&Services(raw), stream, || run(operator, call, stream))
        })
    }
}

unsafe extern "C" fn create<O: Operator>(
    raw: *const sys::Call,
    state: *mut *mut c_void,
) -> sys::Status {
    // SAFETY: a host calls this.
    unsafe {
        guarded(raw, |_| {
            *state = Box::into_raw(Box::<O>::default()).cast();
            Ok(())
        })
    }
}

unsafe extern "C" fn destroy<O: Operator>(state: *mut c_void) {
    // SAFETY: `create` has made it, and the host is done with it.
    _ = panic::catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(state.cast::<O>()) })));
}
