//! Finding and opening devices.

use std::ops::Deref;
use std::sync::Once;
use std::{env, fmt};

use crate::stream::Queue;
use crate::{Error, Result, SimOptions, Stream, cpu, cuda};

/// Which device something is on. It prints as the name that [`Device::open`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceId {
    /// The host's processors.
    Cpu,
    /// The simulated GPU.
    Sim,
    /// The NVIDIA GPU with this number.
    Cuda(usize),
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("cpu"),
            Self::Sim => f.pad("sim"),
            Self::Cuda(ordinal) => f.pad(&format!("cuda:{ordinal}")),
        }
    }
}

/// A device of this machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its name.
    pub id: DeviceId,
    /// What it is, in words.
    pub description: String,
    /// The size of its memory in bytes.
    pub memory: u64,
}

/// An open device. It dereferences to a [`Stream`] of its own, which its clones share.
#[derive(Clone, Debug)]
pub struct Device(Stream);

impl Device {
    /// The host's processors. `GRIDSTRIDE_THREADS` sets how many threads they run.
    pub fn cpu() -> Self {
        Self(Stream::new(Queue::Cpu))
    }

    /// A small simulated GPU, which runs the GPU's code and checks every access to memory.
    pub fn sim() -> Self {
        Self::sim_with(SimOptions::default())
    }

    /// The simulated GPU, with options.
    pub fn sim_with(options: SimOptions) -> Self {
        Self(Stream::new(Queue::Sim(options)))
    }

    /// The NVIDIA GPU with this number.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Ok(Self(Stream::new(Queue::Cuda(cuda::Stream::new(cuda::Gpu::get(ordinal)?)?))))
    }

    /// The same GPU on CUDA's legacy default stream. Its work is then in order with that of other
    /// libraries that use their defaults, such as PyTorch and CuPy.
    pub fn cuda_on_default_stream(ordinal: usize) -> Result<Self> {
        Ok(Self(Stream::new(Queue::Cuda(cuda::Stream::legacy(cuda::Gpu::get(ordinal)?)?))))
    }

    /// The same GPU on another library's `CUstream`.
    ///
    /// # Safety
    ///
    /// `handle` is a stream of that GPU, which outlasts the device and all that is made on it.
    pub unsafe fn cuda_on_stream(ordinal: usize, handle: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        let stream = unsafe { cuda::Stream::foreign(cuda::Gpu::get(ordinal)?, handle)? };
        Ok(Self(Stream::new(Queue::Cuda(stream))))
    }

    /// The first GPU if it can be used, else the CPU.
    ///
    /// If it passes over a GPU, it says why on standard error, once.
    pub fn auto() -> Self {
        Self::gpu_or_cpu(0)
    }

    fn gpu_or_cpu(ordinal: usize) -> Self {
        let compiles = cuda::Gpu::get(ordinal).and_then(cuda::Gpu::check_compiler);
        compiles.and_then(|()| Self::cuda(ordinal)).unwrap_or_else(|error| {
            static WARNING: Once = Once::new();
            if cuda::is_gpu_visible() {
                WARNING.call_once(|| eprintln!("gridstride: using the CPU, not the GPU: {error}"));
            }
            Self::cpu()
        })
    }

    /// Opens `auto`, `cpu`, `cuda`, `cuda:N` or `sim`.
    pub fn open(name: &str) -> Result<Self> {
        Self::open_in_turn(name, 0)
    }

    /// The same for one of several processes, which take this machine's GPUs in turn.
    #[doc(hidden)]
    pub fn open_in_turn(name: &str, process: usize) -> Result<Self> {
        let ordinal = || process % cuda::Gpu::count().unwrap_or(1);
        match name {
            "auto" => Ok(Self::gpu_or_cpu(ordinal())),
            "cpu" => Ok(Self::cpu()),
            "sim" => Ok(Self::sim()),
            "cuda" => Self::cuda(ordinal()),
            _ => match name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()) {
                Some(ordinal) => Self::cuda(ordinal),
                None => Err(Error::InvalidArgument(format!(
                    "there is no device `{name}`: choose auto, cpu, cuda, cuda:N or sim"
                ))),
            },
        }
    }

    /// Opens the device that `GRIDSTRIDE_DEVICE` names, else the CPU.
    pub fn from_env() -> Result<Self> {
        Self::from_env_or(Self::cpu)
    }

    /// Opens the device that `GRIDSTRIDE_DEVICE` names, else `default()`.
    pub fn from_env_or(default: impl FnOnce() -> Self) -> Result<Self> {
        match env::var_os("GRIDSTRIDE_DEVICE").filter(|name| !name.is_empty()) {
            Some(name) => Self::open(&name.to_string_lossy()),
            None => Ok(default()),
        }
    }

    /// The CPU, the simulator, and then each GPU or the reason why it cannot be used.
    pub fn list() -> Vec<Result<DeviceInfo>> {
        let memory = cpu::memory_size();
        let info = |id, description, memory| DeviceInfo { id, description, memory };
        let cpu = cpu::describe().map(|description| info(DeviceId::Cpu, description, memory));
        let sim = info(DeviceId::Sim, "a simulated GPU, for testing kernels".to_owned(), memory);
        let gpus = (0..cuda::Gpu::count().unwrap_or(1)).map(|ordinal| {
            let gpu = cuda::Gpu::get(ordinal)?;
            gpu.check_compiler()?;
            Ok(info(DeviceId::Cuda(ordinal), gpu.describe(), gpu.memory))
        });
        [cpu, Ok(sim)].into_iter().chain(gpus).collect()
    }

    /// The device's name.
    pub fn id(&self) -> DeviceId {
        self.0.device()
    }

    /// Another queue on this device, whose work may overlap with that of the others.
    pub fn new_stream(&self) -> Result<Stream> {
        Ok(Stream::new(match self.queue() {
            Queue::Cpu => Queue::Cpu,
            Queue::Sim(options) => Queue::Sim(options.clone()),
            Queue::Cuda(stream) => Queue::Cuda(cuda::Stream::new(stream.gpu())?),
            Queue::Lent { .. } => unreachable!("a host lends a stream, not a device"),
        }))
    }
}

impl Deref for Device {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.0
    }
}
