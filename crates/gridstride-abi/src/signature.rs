//! What an operator takes and gives: as its author declares it, and as a host shows it.

use std::fmt;

use crate::value::Value;
use crate::{DType, sys};

/// An operator's name, inputs, attributes and outputs. It prints as a Python function's would.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Signature {
    /// Letters, digits and `_`, as in all other names.
    pub name: &'static str,
    /// What it does.
    pub doc: &'static str,
    /// The arrays that it takes. The first is not optional, and decides the device.
    pub inputs: Vec<Argument>,
    /// The arrays that it makes.
    pub outputs: Vec<Argument>,
    /// Its other parameters. A host lists the `seed` of a random operator last.
    pub attributes: Vec<Attribute>,
    /// Whether it uses a seed.
    pub is_random: bool,
}

/// An input or an output.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Argument {
    /// Its name, which nothing else of the operator's has.
    pub name: &'static str,
    /// Those that an input may have.
    pub dtypes: Vec<DType>,
    /// The shape of the input that `library check` tries.
    pub example_shape: Vec<usize>,
    /// Its elements, unless they are random.
    pub example_values: Option<Vec<f64>>,
    pub(crate) flags: u32,
}

/// A parameter that is not an array.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attribute {
    /// Its name, which nothing else of the operator's has.
    pub name: &'static str,
    /// Its default, or for a required one an example. Either gives its type.
    pub value: Value,
    /// Whether each call must give it.
    pub is_required: bool,
}

impl Signature {
    /// One that takes and gives nothing yet.
    pub fn new(name: &'static str, doc: &'static str) -> Self {
        let (inputs, outputs, attributes, is_random) = Default::default();
        Self { name, doc, inputs, outputs, attributes, is_random }
    }

    /// Adds an input, from its name or from an [`Argument`].
    #[must_use]
    pub fn input(mut self, input: impl Into<Argument>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Adds an output, likewise.
    #[must_use]
    pub fn output(mut self, output: impl Into<Argument>) -> Self {
        self.outputs.push(output.into());
        self
    }

    /// Adds an attribute with this default.
    #[must_use]
    pub fn attribute(mut self, name: &'static str, default: impl Into<Value>) -> Self {
        self.attributes.push(Attribute { name, value: default.into(), is_required: false });
        self
    }

    /// Adds an attribute that has no default. `library check` tries the example.
    #[must_use]
    pub fn required(mut self, name: &'static str, example: impl Into<Value>) -> Self {
        self.attributes.push(Attribute { name, value: example.into(), is_required: true });
        self
    }

    /// Asks for a seed with each call.
    #[must_use]
    pub fn random(self) -> Self {
        Self { is_random: true, ..self }
    }

    /// Whether any output has a gradient with respect to any input.
    pub fn is_differentiable(&self) -> bool {
        [&self.inputs, &self.outputs].iter().all(|all| all.iter().any(|it| !it.is_constant()))
    }
}

impl From<&'static str> for Argument {
    fn from(name: &'static str) -> Self {
        Self::new(name)
    }
}

/// A method that sets each flag, and one that tests it.
macro_rules! flags {
    ($($(#[$doc:meta])* $set:ident $test:ident $flag:ident;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $set(self) -> Self {
            Self { flags: self.flags | sys::$flag, ..self }
        }

        #[doc = concat!("Whether it is [`", stringify!($set), "`](Self::", stringify!($set), ").")]
        #[inline]
        pub fn $test(&self) -> bool {
            self.flags & sys::$flag != 0
        }
    )*};
}

impl Argument {
    /// As an input it has any float dtype, which it shares with the others that are declared so.
    pub fn new(name: &'static str) -> Self {
        let dtypes = vec![DType::F16, DType::BF16, DType::F32, DType::F64];
        Self { name, dtypes, example_shape: vec![3, 5], example_values: None, flags: sys::COMMON }
    }

    /// Narrows the float dtypes that the input shares with others.
    #[must_use]
    pub fn floats(self, dtypes: &[DType]) -> Self {
        Self { dtypes: dtypes.into(), ..self }
    }

    /// Gives the input one of these dtypes, whatever the others have.
    #[must_use]
    pub fn dtypes(self, dtypes: &[DType]) -> Self {
        Self { dtypes: dtypes.into(), flags: self.flags & !sys::COMMON, ..self }
    }

    /// Has `library check` try random values of this shape, in place of 3 by 5.
    #[must_use]
    pub fn example(self, shape: &[usize]) -> Self {
        Self { example_shape: shape.into(), example_values: None, ..self }
    }

    /// Has it try these values.
    ///
    /// # Panics
    ///
    /// If they do not fill the shape.
    #[must_use]
    pub fn example_with(self, shape: &[usize], values: &[f64]) -> Self {
        assert_eq!(values.len(), shape.iter().product(), "the example of `{}`", self.name);
        Self { example_values: Some(values.into()), ..self.example(shape) }
    }

    flags! {
        /// It has no gradient.
        constant is_constant CONSTANT;
        /// The backward pass reads its elements.
        saved is_saved SAVED;
        /// This output, or this input's gradient, starts as zeros, and not with unspecified values.
        zeroed is_zeroed ZEROED;
        /// A call may leave this input out.
        optional is_optional OPTIONAL;
        /// The forward pass writes this input, which so is constant.
        mutated is_mutated MUTATED;
        /// This output is not returned, and so is saved and constant.
        hidden is_hidden HIDDEN;
        /// Only the forward pass knows this output's extents.
        sized_at_run_time is_sized_at_run_time SIZED_AT_RUN_TIME;
    }

    /// The same, with the flags that its others and its dtypes imply.
    pub(crate) fn completed(self) -> Self {
        let is_exact = !self.dtypes.iter().any(|it| it.real().is_float());
        match self.is_hidden() {
            true => self.saved().constant(),
            false if is_exact || self.is_mutated() => self.constant(),
            false => self,
        }
    }

    /// Whether the input has one dtype with the others that say so.
    #[inline]
    pub fn has_common_dtype(&self) -> bool {
        self.flags & sys::COMMON != 0
    }

    /// Whether the operator takes the input with any strides, which only one in C can.
    #[inline]
    pub fn is_strided(&self) -> bool {
        self.flags & sys::STRIDED != 0
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input =
            |it: &Argument| format!("{}{}", it.name, ["", "=None"][usize::from(it.is_optional())]);
        let attribute = |Attribute { name, value, is_required }: &Attribute| match is_required {
            true => format!("{name}: {}", value.type_name()),
            false => format!("{name}: {} = {value}", value.type_name()),
        };
        let star = (!self.attributes.is_empty()).then(|| "*".to_owned());
        let params = self.inputs.iter().map(input).chain(star);
        let params = Vec::from_iter(params.chain(self.attributes.iter().map(attribute)));
        let outputs =
            Vec::from_iter(self.outputs.iter().filter(|it| !it.is_hidden()).map(|it| it.name));
        write!(f, "{}({}) -> ", self.name, params.join(", "))?;
        match outputs[..] {
            [] => f.write_str("None"),
            [only] => f.write_str(only),
            _ => write!(f, "({})", outputs.join(", ")),
        }
    }
}
