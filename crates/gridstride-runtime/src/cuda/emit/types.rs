//! Types in CUDA C. A struct has the layout that rustc gave it.

use std::cell::RefCell;
use std::fmt::Write;

use gridstride_lang::ScalarType;
use gridstride_lang::element::{ElementType, Kind};
use gridstride_lang::ir::Type;

/// `name` with only what C allows in an identifier.
pub fn identifier(name: &str) -> String {
    let plain: String =
        name.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
    // A leading underscore is the compiler's.
    match plain.trim_start_matches(|it: char| !it.is_ascii_alphabetic()) {
        "" => "value".to_owned(),
        rest => rest.to_owned(),
    }
}

/// The name of a record's field. The number keeps it apart from C's own names.
pub fn field_name(name: &str, position: usize) -> String {
    format!("{}_{position}", identifier(name))
}

/// The structs that a program has mentioned, each after those that it contains.
#[derive(Default)]
pub struct Types(RefCell<Vec<(&'static ElementType, String, String)>>);

impl Types {
    pub fn name(&self, ty: Type) -> String {
        match ty {
            Type::Scalar(ty) => ty.to_string(),
            Type::Pointer(element) => format!("{}*", self.element(element)),
        }
    }

    /// The name of a type in memory.
    pub fn element(&self, ty: &'static ElementType) -> String {
        if let Some(scalar) = ty.as_scalar() {
            // Converting it on each load makes any byte a valid `bool`.
            return if scalar == ScalarType::Bool { ScalarType::U8 } else { scalar }.to_string();
        }
        if let Some((_, name, _)) = self.0.borrow().iter().find(|known| known.0 == ty) {
            return name.clone();
        }
        let (title, members) = self.members(ty);
        let name = format!("{}_type{}", identifier(title), self.0.borrow().len());
        let definition = format!("struct alignas({}) {name} {{{members} }};\n", ty.align);
        self.0.borrow_mut().push((ty, name.clone(), definition));
        name
    }

    fn members(&self, ty: &ElementType) -> (&'static str, String) {
        let (title, fields) = match ty.kind {
            Kind::Record(title, fields) => (title, fields),
            Kind::Array(item, len) => {
                return ("Array", format!(" {} items[{}];", self.element(item), len.max(1)));
            }
            _ => unreachable!("a scalar has no members"),
        };
        let mut fields = Vec::from_iter(fields.iter().enumerate().filter(|it| it.1.ty.size > 0));
        fields.sort_by_key(|(_, field)| field.offset);
        let (mut text, mut end) = (String::new(), 0);
        let pad = |text: &mut String, from: usize, to: usize| {
            _ = (from < to).then(|| write!(text, " u8 padding{from}[{}];", to - from));
        };
        for (position, field) in fields {
            pad(&mut text, end, field.offset);
            _ = write!(text, " {} {};", self.element(field.ty), field_name(field.name, position));
            end = field.offset + field.ty.size;
        }
        pad(&mut text, end, ty.size);
        (title, text)
    }

    pub fn definitions(&self) -> String {
        self.0.borrow().iter().map(|(.., definition)| definition.as_str()).collect()
    }
}
