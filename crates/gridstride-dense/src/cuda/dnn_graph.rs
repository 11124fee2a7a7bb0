//! What we use of cuDNN's graph interface, where everything is a descriptor with numbered attributes.
//! The numbers are those of cudnn_graph.h.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr;

use gridstride_runtime::Result;
use gridstride_runtime::libraries::Library;

pub static CUDNN: Library = Library::new("cuDNN", [9, 9], &[]);

const HOST_ALLOCATION_FAILED: c_int = 4003;
const DEVICE_ALLOCATION_FAILED: c_int = 4004;
const EXECUTION_FAILED: Range<c_int> = 5000..6000;

/// `None` if cuDNN will always fail so. That is not known when memory has run out, or a call of CUDA's
/// has failed.
pub fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome.as_ref().map_err(super::status_of) {
        Err(Some(HOST_ALLOCATION_FAILED | DEVICE_ALLOCATION_FAILED)) => outcome.map(Some),
        Err(Some(status)) if !EXECUTION_FAILED.contains(&status) => Ok(None),
        _ => outcome.map(Some),
    }
}

/// `cudnnBackendDescriptorType_t`.
#[derive(Clone, Copy)]
pub enum Kind {
    Convolution = 1,
    Engine = 2,
    Configuration = 3,
    Heuristic = 4,
    Execution = 5,
    Forward = 10,
    BackwardFilter = 11,
    BackwardData = 12,
    Graph = 15,
    Arguments = 16,
    Tensor = 17,
}

/// `cudnnBackendAttributeName_t`.
pub mod attribute {
    use std::ffi::c_int;

    pub const CONVOLUTION_COMP_TYPE: c_int = 100;
    pub const CONVOLUTION_CONV_MODE: c_int = 101;
    pub const CONVOLUTION_DILATIONS: c_int = 102;
    pub const CONVOLUTION_FILTER_STRIDES: c_int = 103;
    pub const CONVOLUTION_POST_PADDINGS: c_int = 104;
    pub const CONVOLUTION_PRE_PADDINGS: c_int = 105;
    pub const CONVOLUTION_SPATIAL_DIMS: c_int = 106;
    pub const ENGINEHEUR_MODE: c_int = 200;
    pub const ENGINEHEUR_OPERATION_GRAPH: c_int = 201;
    pub const ENGINEHEUR_RESULTS: c_int = 202;
    pub const ENGINECFG_ENGINE: c_int = 300;
    pub const EXECUTION_PLAN_HANDLE: c_int = 400;
    pub const EXECUTION_PLAN_ENGINE_CONFIG: c_int = 401;
    pub const EXECUTION_PLAN_WORKSPACE_SIZE: c_int = 402;
    pub const FORWARD_ALPHA: c_int = 700;
    pub const BWD_DATA_ALPHA: c_int = 706;
    pub const BWD_FILTER_ALPHA: c_int = 712;
    pub const OPERATIONGRAPH_HANDLE: c_int = 800;
    pub const OPERATIONGRAPH_OPS: c_int = 801;
    pub const TENSOR_BYTE_ALIGNMENT: c_int = 900;
    pub const TENSOR_DATA_TYPE: c_int = 901;
    pub const TENSOR_DIMENSIONS: c_int = 902;
    pub const TENSOR_STRIDES: c_int = 903;
    pub const TENSOR_UNIQUE_ID: c_int = 906;
    pub const VARIANT_PACK_UNIQUE_IDS: c_int = 1000;
    pub const VARIANT_PACK_DATA_POINTERS: c_int = 1001;
    pub const VARIANT_PACK_WORKSPACE: c_int = 1003;
    pub const ENGINE_NUMERICAL_NOTE: c_int = 1303;
}

/// Those of `cudnnBackendNumericalNote_t` that can cost bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Note {
    TensorCore = 0,
    NarrowsInputs = 1,
    SumsNarrow = 2,
    Unrepeatable = 4,
}

const KINDS_OF_NOTES: usize = 10;

/// Three of `cudnnBackendAttributeType_t`, which are also read.
const INT: c_int = 3;
const NOTE: c_int = 11;
const DESCRIPTOR: c_int = 15;

/// What an attribute is set to.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Context(&'a Context),
    DataType(c_int),
    Ints(&'a [i64]),
    Float(f32),
    Double(f64),
    Addresses(&'a [u64]),
    ConvolutionMode(c_int),
    HeuristicMode(c_int),
    Descriptor(&'a Descriptor),
}

impl Value<'_> {
    /// Its `cudnnBackendAttributeType_t`, the number of its elements, and where they are.
    fn parts(&self) -> (c_int, usize, *const c_void) {
        fn one<T>(ty: c_int, element: &T) -> (c_int, usize, *const c_void) {
            (ty, 1, ptr::from_ref(element).cast())
        }
        match self {
            Self::Context(it) => one(0, &it.0),
            Self::DataType(it) => one(1, it),
            Self::Ints(all) => (INT, all.len(), all.as_ptr().cast()),
            Self::Float(it) => one(4, it),
            Self::Double(it) => one(5, it),
            Self::Addresses(all) => (6, all.len(), all.as_ptr().cast()),
            Self::ConvolutionMode(it) => one(7, it),
            Self::HeuristicMode(it) => one(8, it),
            Self::Descriptor(it) => one(DESCRIPTOR, &it.0),
        }
    }
}

/// A `cudnnHandle_t`.
pub struct Context(usize);

impl Context {
    pub fn new(stream: *mut c_void) -> Result<Self> {
        let mut handle = 0_usize;
        // SAFETY: the arguments have the types of the header.
        unsafe {
            let context = call!(CUDNN.cudnnCreate(&raw mut handle)).map(|()| Self(handle))?;
            call!(CUDNN.cudnnSetStream(handle, stream)).map(|()| context)
        }
    }

    /// # Safety
    ///
    /// The arguments are memory that the stream may use as the plan does.
    pub unsafe fn execute(&self, plan: &Descriptor, arguments: &Descriptor) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(CUDNN.cudnnBackendExecute(self.0, plan.0, arguments.0)) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        _ = unsafe { call!(CUDNN.cudnnDestroy(self.0)) };
    }
}

#[repr(transparent)]
pub struct Descriptor(usize);

impl Descriptor {
    fn blank(kind: Kind) -> Result<Self> {
        let mut handle = 0_usize;
        // SAFETY: the arguments have the types of the header.
        unsafe { call!(CUDNN.cudnnBackendCreateDescriptor(kind as c_int, &raw mut handle)) }
            .map(|()| Self(handle))
    }

    /// A finished one. It fails for what cuDNN does not support.
    pub fn with(kind: Kind, attributes: &[(c_int, Value<'_>)]) -> Result<Self> {
        let own = Self::blank(kind)?;
        // SAFETY: each value has so many elements of that type, which cuDNN checks the name against.
        unsafe {
            for (name, value) in attributes {
                let (ty, count, elements) = value.parts();
                call!(CUDNN.cudnnBackendSetAttribute(own.0, *name, ty, count as i64, elements))?;
            }
            call!(CUDNN.cudnnBackendFinalize(own.0)).map(|()| own)
        }
    }

    /// Fills the first of `room` with an attribute, and returns how many elements that has.
    ///
    /// # Safety
    ///
    /// A `T` is an element of the type `ty`.
    unsafe fn get<T>(&self, name: c_int, ty: c_int, room: &mut [T]) -> Result<usize> {
        let (most, mut count) = (room.len() as i64, 0_i64);
        let room = if room.is_empty() { ptr::null_mut() } else { room.as_mut_ptr() };
        // SAFETY: the caller's promise.
        unsafe {
            call!(CUDNN.cudnnBackendGetAttribute(self.0, name, ty, most, &raw mut count, room))
        }
        .map(|()| count as usize)
    }

    pub fn size(&self, name: c_int) -> Result<usize> {
        let mut size = [0_i64];
        // SAFETY: that is the type.
        unsafe { self.get(name, INT, &mut size) }.map(|_| size[0] as usize)
    }

    pub fn child(&self, name: c_int, kind: Kind) -> Result<Self> {
        let mut child = [Self::blank(kind)?];
        // SAFETY: cuDNN fills in the descriptor that it is given.
        unsafe { self.get(name, DESCRIPTOR, &mut child)? };
        let [child] = child;
        Ok(child)
    }

    pub fn children(&self, name: c_int, kind: Kind) -> Result<Vec<Self>> {
        // SAFETY: cuDNN fills in the descriptors that it is given.
        unsafe {
            let count = self.get::<Self>(name, DESCRIPTOR, &mut [])?;
            let mut all = (0..count).map(|_| Self::blank(kind)).collect::<Result<Vec<_>>>()?;
            let count = self.get(name, DESCRIPTOR, &mut all)?;
            all.truncate(count);
            Ok(all)
        }
    }

    /// Those of an engine.
    pub fn notes(&self) -> Result<Vec<Note>> {
        let mut found: Vec<c_int> = vec![0; KINDS_OF_NOTES];
        // SAFETY: a note is a C enum.
        let count = unsafe { self.get(attribute::ENGINE_NUMERICAL_NOTE, NOTE, &mut found)? };
        found.truncate(count);
        let all = [Note::TensorCore, Note::NarrowsInputs, Note::SumsNarrow, Note::Unrepeatable];
        Ok(all.into_iter().filter(|it| found.contains(&(*it as c_int))).collect())
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        _ = unsafe { call!(CUDNN.cudnnBackendDestroyDescriptor(self.0)) };
    }
}

#[cfg(test)]
mod tests {
    use super::super::check;
    use super::unless_refused;

    #[test]
    fn running_out_of_memory_is_no_refusal() {
        let outcome = |status| unless_refused(check("cudnnBackendFinalize", status)).ok();
        let (success, not_supported, device_allocation_failed) = (0, 3000, 4004);
        assert_eq!(outcome(success), Some(Some(())));
        assert_eq!(outcome(not_supported), Some(None));
        assert_eq!(outcome(device_allocation_failed), None);
    }
}
