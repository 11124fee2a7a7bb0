//! How an element lies in memory.

use crate::ScalarType;

/// The layout of an [`Element`](super::Element), as rustc chose it.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ElementType {
    pub size: usize,
    pub align: usize,
    pub kind: Kind,
}

/// What an element is made of.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Scalar(ScalarType),
    /// A scalar whose updates are indivisible.
    Atomic(ScalarType),
    /// A scalar whose loads and stores are indivisible, but not its updates.
    Volatile(ScalarType),
    /// A struct or a tuple, with its name.
    Record(&'static str, &'static [Field]),
    Array(&'static ElementType, usize),
}

/// A field of a struct or a tuple.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub ty: &'static ElementType,
}

impl ElementType {
    /// The layout of `T`, which is of this kind.
    pub const fn of<T>(kind: Kind) -> Self {
        if let Kind::Record(_, fields) = kind {
            let mut position = 0;
            while position < fields.len() {
                let is_aligned = fields[position].ty.align <= align_of::<T>();
                assert!(is_aligned, "a GPU cannot read a packed struct: drop `repr(packed)`");
                position += 1;
            }
        }
        Self { size: size_of::<T>(), align: align_of::<T>(), kind }
    }

    /// The type of the scalar, if the element is one or is a cell for one.
    pub const fn as_scalar(&self) -> Option<ScalarType> {
        match self.kind {
            Kind::Scalar(ty) | Kind::Atomic(ty) | Kind::Volatile(ty) => Some(ty),
            Kind::Record(..) | Kind::Array(..) => None,
        }
    }

    /// The offset and the type of a record's field. An array has one member, its first item.
    pub fn member(&self, position: usize) -> Option<(usize, &'static Self)> {
        match self.kind {
            Kind::Record(_, fields) => fields.get(position).map(|field| (field.offset, field.ty)),
            Kind::Array(item, _) => (position == 0).then_some((0, item)),
            _ => None,
        }
    }

    /// The offset and the type of each scalar, in the order of declaration.
    pub fn scalars(&self) -> Vec<(usize, ScalarType)> {
        let at = |start: usize, ty: &Self| {
            ty.scalars().into_iter().map(move |(offset, ty)| (start + offset, ty))
        };
        match self.kind {
            Kind::Scalar(ty) | Kind::Atomic(ty) | Kind::Volatile(ty) => vec![(0, ty)],
            Kind::Record(_, fields) => fields.iter().flat_map(|it| at(it.offset, it.ty)).collect(),
            Kind::Array(item, len) => (0..len).flat_map(|k| at(k * item.size, item)).collect(),
        }
    }

    /// Whether one of the scalars is a `bool`.
    pub const fn has_bool(&self) -> bool {
        match self.kind {
            Kind::Array(item, _) => item.has_bool(),
            Kind::Record(_, mut fields) => loop {
                let [field, rest @ ..] = fields else { break false };
                if field.ty.has_bool() {
                    break true;
                }
                fields = rest;
            },
            _ => matches!(self.as_scalar(), Some(ScalarType::Bool)),
        }
    }

    /// The number of scalars.
    pub const fn count(&self) -> usize {
        self.census().0
    }

    /// The size of the smallest scalar, which divides every offset.
    pub const fn grain(&self) -> usize {
        self.census().1
    }

    /// The number of 32-bit words that hold the scalars, if no two share one.
    pub const fn words(&self) -> usize {
        self.census().2
    }

    const fn census(&self) -> (usize, usize, usize) {
        match self.kind {
            Kind::Scalar(ty) | Kind::Atomic(ty) | Kind::Volatile(ty) => {
                (1, ty.size(), ty.size().div_ceil(4))
            }
            Kind::Array(item, len) => (len * item.count(), item.grain(), len * item.words()),
            Kind::Record(_, mut fields) => {
                let (mut count, mut grain, mut words) = (0, size_of::<u64>(), 0);
                while let [field, rest @ ..] = fields {
                    let (scalars, size, more) = field.ty.census();
                    grain = if size < grain { size } else { grain };
                    (count, words, fields) = (count + scalars, words + more, rest);
                }
                (count, grain, words)
            }
        }
    }
}
