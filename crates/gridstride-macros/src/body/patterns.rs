//! The patterns of `let`, `for` and parameters, which always match.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Pat, Result};

use super::{Recorder, refuse};

impl Recorder {
    pub(super) fn patterns<'a>(
        &mut self,
        all: impl IntoIterator<Item = &'a Pat>,
    ) -> Result<TokenStream> {
        let all = all.into_iter().map(|it| self.pattern(it)).collect::<Result<Vec<_>>>()?;
        Ok(quote!(&[#(#all),*]))
    }

    pub(super) fn pattern(&mut self, pattern: &Pat) -> Result<TokenStream> {
        let numbered = |(position, part): (usize, _)| (position.to_string(), part);
        match pattern {
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
                self.locals.push(binding.ident.clone());
                let name = binding.ident.unraw().to_string();
                let mutable = binding.mutability.is_some();
                Ok(quote!(Pattern::Bind { name: #name, mutable: #mutable }))
            }
            Pat::Wild(_) => Ok(quote!(Pattern::Ignore)),
            Pat::Type(typed) => self.pattern(&typed.pat),
            Pat::Paren(inner) => self.pattern(&inner.pat),
            Pat::Tuple(tuple) => self.fields(tuple.elems.iter().enumerate().map(numbered)),
            Pat::TupleStruct(tuple) => self.fields(tuple.elems.iter().enumerate().map(numbered)),
            Pat::Struct(record) => self.fields(
                record.fields.iter().map(|it| (it.member.to_token_stream().to_string(), &*it.pat)),
            ),
            Pat::Slice(array) => {
                let items = self.patterns(&array.elems)?;
                Ok(quote!(Pattern::Items(#items)))
            }
            Pat::Rest(_) => refuse(pattern, "a kernel counts the parts: write `_` for each"),
            _ => refuse(pattern, "a kernel binds names, tuples, arrays and structs, by value"),
        }
    }

    fn fields<'a>(&mut self, all: impl Iterator<Item = (String, &'a Pat)>) -> Result<TokenStream> {
        let all = all.map(|(name, part)| self.pattern(part).map(|part| quote!((#name, #part))));
        let all = all.collect::<Result<Vec<_>>>()?;
        Ok(quote!(Pattern::Fields(&[#(#all),*])))
    }
}
