//! `#[device]` on an enum without fields. On a device, its value is the variant's position.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Fields, ItemEnum, Result};

use crate::private;

pub fn expand(item: &ItemEnum) -> Result<TokenStream> {
    if let Some(variant) = item.variants.iter().find(|it| !matches!(it.fields, Fields::Unit)) {
        let message = "a kernel's enum has no fields: put them in a struct beside it";
        return Err(Error::new_spanned(&variant.fields, message));
    }
    let (name, private) = (&item.ident, private(item.ident.span()));
    let (variants, positions) = (item.variants.iter().map(|it| &it.ident), 0_u32..);
    let arms = quote!(#(#name::#variants => #positions,)*);
    let position = quote!(<u32 as #private::Param>);

    Ok(quote! {
        #item

        impl #private::Constant for #name {
            fn to_value(&self) -> #private::Value {
                #private::Constant::to_value(&match *self { #arms })
            }
        }

        // SAFETY: one scalar is declared and one is bound.
        unsafe impl #private::Param for #name {
            type Arg = Self;
            type Raw = Self;

            fn declare(
                builder: &mut #private::Builder,
                name: &str,
                rank: usize,
            ) -> #private::Value {
                #position::declare(builder, name, rank)
            }

            fn bind(arg: &Self, binder: &mut dyn #private::Binder) -> Self {
                #position::bind(&match *arg { #arms }, binder);
                *arg
            }

            #[inline(always)]
            unsafe fn from_raw(raw: &Self, _: #private::Visit<'_>) -> Self {
                *raw
            }
        }
    })
}
