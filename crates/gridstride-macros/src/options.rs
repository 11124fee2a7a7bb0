//! What goes between the brackets of `#[kernel(..)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Expr, Result};

#[derive(Default)]
pub struct Options {
    fast_math: bool,
    pub max_threads: Option<Expr>,
    pub min_blocks: Option<Expr>,
}

impl Options {
    pub fn parse(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        if option.path.is_ident("fast_math") {
            self.fast_math = true;
        } else if option.path.is_ident("max_threads") {
            self.max_threads = Some(option.value()?.parse()?);
        } else if option.path.is_ident("min_blocks") {
            self.min_blocks = Some(option.value()?.parse()?);
        } else {
            let known =
                "a kernel's options are `fast_math`, `max_threads = N` and `min_blocks = N`";
            return Err(option.error(known));
        }
        Ok(())
    }

    /// Their fields in a `Signature`.
    pub fn fields(&self) -> TokenStream {
        let Self { fast_math, max_threads, min_blocks } = self;
        let bounds = [
            (max_threads, quote!(32..=1024), "`max_threads` is from 32 to 1024"),
            (min_blocks, quote!(1..=32), "`min_blocks` is from 1 to 32"),
        ];
        let [max_threads, min_blocks] = bounds.map(|(bound, range, message)| match bound {
            Some(bound) => quote_spanned!(bound.span()=> const {
                let bound: usize = #bound;
                ::core::assert!(::core::matches!(bound, #range), #message);
                ::core::option::Option::Some(bound)
            }),
            None => quote!(::core::option::Option::None),
        });
        quote!(fast_math: #fast_math, max_threads: #max_threads, min_blocks: #min_blocks)
    }
}
