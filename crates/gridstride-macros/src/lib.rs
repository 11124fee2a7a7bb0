//! The attributes of the kernel language. They see syntax only; rustc checks the types.
//!
//! A device function keeps its one body in a hidden *twin*. Called with arguments, the twin runs
//! the body as ordinary Rust. Asked to describe itself, it returns the body's syntax tree, with
//! what only rustc knew: the values of constants, the targets of casts and the callees.
//! `gridstride_lang::call` has the other half of the scheme.

mod body;
mod enums;
mod function;
mod item;
mod kernel;
mod options;
mod structs;

use proc_macro::TokenStream;
use proc_macro2::{Ident, Span};
use quote::quote_spanned;
use syn::parse::Nothing;
use syn::parse_macro_input;

/// Makes a function a kernel, and gives it the methods that launch it.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, input: TokenStream) -> TokenStream {
    let mut parsed = options::Options::default();
    let parser = syn::meta::parser(|option| parsed.parse(&option));
    parse_macro_input!(options with parser);
    kernel::expand(&parsed, parse_macro_input!(input))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Lets kernels use a function, an `impl` block, a trait, a struct or an enum.
#[proc_macro_attribute]
pub fn device(options: TokenStream, input: TokenStream) -> TokenStream {
    parse_macro_input!(options as Nothing);
    item::expand(parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The module that expansions refer to, spelled so that errors point at `span`.
fn private(span: Span) -> proc_macro2::TokenStream {
    quote_spanned!(span=> ::gridstride::__private)
}

/// A local name that cannot meet one of the user's.
fn hygienic(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}
